# The study of docs/results.md. `mmseg-tapadl corrupt` writes the stored copy once, for all runs.
config = "fan_nano_tapadl_camvid"
overrides = {"train_cfg.max_iters": 1000, "val_cfg": None}
arms = {
    "baseline": {"model.tap": None, "model.adl": None},
    "TAP": {"model.adl": None},
    "ADL": {"model.tap": None},
    "both": {},
}
seeds = [0, 1, 2]
benchmarks = [
    dict(benchmark="corruptions", severities=[3], stored="data/CamVid-C"),
    dict(benchmark="clean", split="dusk", key="dusk"),
]
attention = dict(corruption="gaussian_noise", severity=3, max_images=20, no_masks=True)
