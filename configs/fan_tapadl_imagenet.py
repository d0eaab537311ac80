# FAN-B-Hybrid with TAP and ADL: the paper's recipe, which has 16 GPUs of 128 images.
_base_ = ["_base_/imagenet_300e.py", "_base_/ema.py"]
model = dict(
    backbone=dict(type="FAN", arch="base", out_type="cls_token", drop_path_rate=0.35),
    head=dict(in_channels=448),
)

train_pipeline = _base_.train_pipeline
train_pipeline[4].update(erase_prob=0.3)
test_pipeline = _base_.test_pipeline
test_pipeline[1].update(scale=224)
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

optim_wrapper = dict(optimizer=dict(lr=2e-3), paramwise_cfg=dict(custom_keys=dict(cls_token=dict(decay_mult=0.0))))
auto_scale_lr = dict(base_batch_size=2048)
param_scheduler = [
    dict(type="LinearLR", start_factor=5e-4, end=10, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", eta_min=1e-6, begin=10),
]
