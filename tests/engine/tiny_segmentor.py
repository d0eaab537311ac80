"""A stock SegFormer of 3,000 weights, with every kind of randomness that a real run has."""

default_scope = "mmseg"
custom_imports = dict(imports=["tests.engine.trouble"])
model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(type="SegDataPreProcessor", mean=[128] * 3, std=[64] * 3, size=(32, 32)),
    backbone=dict(
        type="MixVisionTransformer",
        embed_dims=8,
        num_stages=1,
        num_layers=[1],
        num_heads=[1],
        patch_sizes=[7],
        strides=[4],
        sr_ratios=[1],
        out_indices=[0],
        drop_rate=0.1,
    ),
    decode_head=dict(
        type="SegformerHead", in_channels=[8], in_index=[0], channels=8, num_classes=19, norm_cfg=dict(type="SyncBN")
    ),
    test_cfg=dict(mode="whole"),
)
load = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")]
augment = [
    dict(type="RandomCrop", crop_size=(32, 32)),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PhotoMetricDistortion"),
]
pack = [dict(type="PackSegInputs")]
train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    persistent_workers=True,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(type="CityscapesFolders", data_root="data/cityscapes", split="train", pipeline=load + augment + pack),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="CityscapesFolders", data_root="data/cityscapes", split="val", pipeline=load + pack),
)
val_evaluator = dict(type="ExactIoUMetric")
val_cfg = dict()
train_cfg = dict(type="IterBasedTrainLoop", max_iters=8, val_interval=4)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=0.02), paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=2))))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=3),
    dict(type="PolyLR", by_epoch=False, begin=3),
]
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=1, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=2, max_keep_ckpts=2, save_best="mIoU"),
)
custom_hooks = [dict(type="TroubleHook")]
log_processor = dict(by_epoch=False)
randomness = dict(seed=3)
