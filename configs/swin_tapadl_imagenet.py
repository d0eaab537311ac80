# Swin-B with TAP and ADL, on Swin's recipe, which has no EMA.
_base_ = ["_base_/imagenet_300e.py"]
model = dict(
    backbone=dict(
        type="SwinTransformer",
        arch="base",
        img_size=224,
        drop_path_rate=0.5,
    ),
    neck=dict(type="GlobalAveragePooling"),
    head=dict(in_channels=1024),
    init_cfg=dict(type="TruncNormal", layer="Linear", std=0.02),
)
optim_wrapper = dict(
    clip_grad=dict(max_norm=5.0),
    paramwise_cfg=dict(custom_keys=dict(relative_position_bias_table=dict(decay_mult=0.0))),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-3, end=20, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", eta_min=1e-5, begin=20),
]
