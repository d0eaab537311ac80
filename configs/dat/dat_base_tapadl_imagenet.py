_base_ = ["dat_tiny_tapadl_imagenet.py"]
model = dict(backbone=dict(arch="base", drop_path_rate=0.5), head=dict(in_channels=1024))
optim_wrapper = dict(optimizer=dict(lr=4e-4), clip_grad=dict(max_norm=1.0))
param_scheduler = [
    dict(type="LinearLR", start_factor=1.25e-3, end=50, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.0125, begin=50, convert_to_iter_based=True),
]
