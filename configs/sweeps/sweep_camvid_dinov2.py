# The study of docs/results.md, on a pretrained backbone.
_base_ = ["sweep_camvid_nano.py"]
config = "dinov2_tapadl_camvid"
overrides = dict(_delete_=True, val_cfg=None)
arms = dict(_delete_=True, baseline={"model.tap": None, "model.adl": None}, both={})
