"""A stock MMPretrain recipe in miniature: three epochs of five batches, with mixup, EMA and accumulation."""

default_scope = "mmpretrain"
custom_imports = dict(imports=["tests.engine.trouble"])
data_preprocessor = dict(num_classes=2, mean=[128] * 3, std=[64] * 3)
model = dict(
    type="ImageClassifier",
    backbone=dict(
        type="VisionTransformer",
        arch=dict(embed_dims=8, num_layers=1, num_heads=1, feedforward_channels=8),
        img_size=16,
        patch_size=8,
        drop_rate=0.1,
    ),
    head=dict(
        type="LinearClsHead", num_classes=2, in_channels=8, loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1)
    ),
    train_cfg=dict(augments=[dict(type="Mixup", alpha=0.8), dict(type="CutMix", alpha=1.0)]),
)
pipeline = [dict(type="LoadImageFromFile"), dict(type="RandomResizedCrop", scale=16), dict(type="PackInputs")]
train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    persistent_workers=True,
    sampler=dict(type="RepeatAugSampler"),
    dataset=dict(type="CustomDataset", data_root="data/classes", pipeline=pipeline),
)
val_dataloader = dict(batch_size=5, sampler=dict(type="DefaultSampler"), dataset=train_dataloader["dataset"])
val_evaluator = dict(type="Accuracy")
val_cfg = dict()
train_cfg = dict(by_epoch=True, max_epochs=3, val_interval=1)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=0.04), accumulative_counts=2)
auto_scale_lr = dict(enable=True, base_batch_size=8)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.5, end=1, convert_to_iter_based=True),
    dict(type="MultiStepLR", milestones=[2]),
]
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=1),
    checkpoint=dict(type="CheckpointHook", interval=1, save_best="auto"),
)
custom_hooks = [dict(type="TroubleHook"), dict(type="EMAHook", momentum=0.2, priority="ABOVE_NORMAL")]
randomness = dict(seed=3)
