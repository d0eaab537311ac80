# RVT-B* with TAP and ADL: the paper's recipe, which has 32 GPUs of 64 images. "plus" is the authors' star.
_base_ = ["../_base_/imagenet_300e.py", "../_base_/ema.py"]
model = dict(
    backbone=dict(type="RVT", arch="base", paas_blocks=5, out_type="avg_featmap", drop_path_rate=0.1),
    head=dict(in_channels=768, init_cfg=None),
    patch_augmentation=True,
)
train_dataloader = dict(batch_size=64, sampler=dict(type="RepeatAugSampler", num_repeats=3))
optim_wrapper = dict(optimizer=dict(lr=2e-3))
auto_scale_lr = dict(base_batch_size=2048)
param_scheduler = [
    dict(type="LinearLR", start_factor=5e-4, end=6),  # five epochs below the peak
    dict(type="CosineAnnealingLR", eta_min=1e-5, begin=5),
]
