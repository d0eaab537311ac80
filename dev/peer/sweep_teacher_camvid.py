# The teachers of docs/results.md. A third of the frames is scored under the corruptions, as they are slow on a CPU.
_base_ = ["../../configs/sweeps/sweep_camvid_dinov2.py"]
arms = {
    "_delete_": True,
    "teacher": {"config": "dinov2_teacher_camvid"},
    "teacher-base": {
        "config": "dinov2_teacher_camvid",
        "model.backbone.model_name": "vit_base_patch14_dinov2",
        "model.backbone.init_cfg.checkpoint": "hf://facebook/dinov2-base",
        "model.decode_head.in_channels": [768] * 4,
    },
}
benchmarks = [
    "clean",
    dict(benchmark="corruptions", severities=[3], stored="data/CamVid-C", max_images=19),
    dict(benchmark="clean", split="late_dusk", key="late dusk"),
]
