# The teacher of docs/results.md. A third of the frames is scored under the corruptions, as it is slow on a CPU.
_base_ = ["../../configs/sweeps/sweep_camvid_dinov2.py"]
arms = {"_delete_": True, "teacher": {"config": "dinov2_teacher_camvid"}}
benchmarks = [
    "clean",
    dict(benchmark="corruptions", severities=[3], stored="data/CamVid-C", max_images=19),
    dict(benchmark="clean", split="late_dusk", key="late dusk"),
]
