# The fast model against the peer, at equal steps, batch and crop. docs/results.md gives the commands.
_base_ = ["../../configs/sweeps/sweep_camvid_dinov2.py"]
overrides = {
    "train_cfg.max_iters": 4000,
    "optim_wrapper.optimizer.foreach": None,
    "optim_wrapper.optimizer.fused": True,  # the same update, in a fifth less time for a step on a CPU
}
arms = {
    "_delete_": True,
    "peer": {"config": "peer_camvid.py"},
    "fast": {"config": "fast_robust_camvid"},
    "fast + teacher": {
        "config": "fast_robust_camvid",
        "unlabelled": dict(split="early_dusk", teacher="teacher/teacher/seed0", batch_size=4),
    },
    "fast + teacher-base": {
        "config": "fast_robust_camvid",
        "unlabelled": dict(split="early_dusk", teacher="teacher/teacher-base/seed0", batch_size=4),
    },
}
