# DeiT-B with TAP and ADL, on DeiT's recipe without distillation.
_base_ = ["_base_/imagenet_300e.py", "_base_/ema.py"]
model = dict(
    backbone=dict(
        type="VisionTransformer",
        arch="deit-base",
        img_size=224,
        patch_size=16,
        drop_path_rate=0.1,
    ),
    head=dict(in_channels=768),
    init_cfg=dict(type="TruncNormal", layer="Linear", std=0.02),
)
train_dataloader = dict(sampler=dict(type="RepeatAugSampler", num_repeats=3))
optim_wrapper = dict(
    paramwise_cfg=dict(custom_keys=dict(cls_token=dict(decay_mult=0.0), pos_embed=dict(decay_mult=0.0)))
)
