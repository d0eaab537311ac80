# The paper's method on a small FAN that trains from scratch, as docs/results.md measures it.
_base_ = ["sweep_camvid_dinov2.py"]
config = "fan_nano_tapadl_camvid"
arms = {
    "_delete_": True,
    "plain": {"model.tap": None, "model.adl": None},
    "TAP": {"model.adl": None},
    "ADL": {"model.tap": None},
    "TAP + ADL": {},
}
