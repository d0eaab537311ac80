# The study of docs/results.md on a pretrained backbone. `mmseg-tapadl corrupt` writes the stored copy once.
overrides = {"val_cfg": None}
arms = {
    "plain": {"config": "dinov2_camvid"},
    "frozen": {"config": "dinov2_robust_camvid", "model.tune.method": "frozen"},
    "robust": {"config": "dinov2_robust_camvid"},
    "robust + TAP + ADL": {"config": "dinov2_tapadl_camvid"},
}
seeds = [0, 1, 2]
benchmarks = [
    dict(benchmark="corruptions", severities=[3], stored="data/CamVid-C"),
    dict(benchmark="clean", split="late_dusk", key="late dusk"),
]
options = dict(batch_size=8)
