# DAT-T with TAP and ADL, on DAT's recipe, which has 8 GPUs of 128 images.
_base_ = ["../_base_/imagenet_300e.py"]
model = dict(
    backbone=dict(type="DAT", arch="tiny", out_type="avg_featmap", drop_path_rate=0.2),
    head=dict(in_channels=768, init_cfg=None),
)

test_pipeline = _base_.test_pipeline
test_pipeline[1].update(type="Resize", scale=(256, 256))  # whatever the aspect ratio
test_pipeline[1].pop("edge")
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

optim_wrapper = dict(
    type="AmpOptimWrapper",
    optimizer=dict(lr=5e-4),
    clip_grad=dict(max_norm=5.0),
    paramwise_cfg=dict(custom_keys=dict(_table=dict(decay_mult=0.0))),  # both kinds of position bias
)
auto_scale_lr = dict(base_batch_size=512)
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-3, end=20, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", eta_min_ratio=0.01, begin=20, convert_to_iter_based=True),
]
