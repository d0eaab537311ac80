default_scope = "mmpretrain"

env_cfg = dict(
    cudnn_benchmark=True,
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),  # gloo takes its place where there is no GPU
)

# For TensorBoard: --cfg-options visualizer.vis_backends.0.type=TensorboardVisBackend
visualizer = dict(type="UniversalVisualizer", name="visualizer", vis_backends=[dict(type="LocalVisBackend")])
log_level = "INFO"

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=100),
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=3),
)

load_from = None
resume = False
