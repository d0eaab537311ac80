# ViT-XS/16 with TAP and ADL, from scratch on one GPU. The other small models are the arms of sweep_cifar10.
_base_ = ["../_base_/models/classifier.py", "../_base_/classification_runtime.py"]
model = dict(
    backbone=dict(
        type="VisionTransformer",
        arch=dict(num_layers=8, embed_dims=128, feedforward_channels=384, num_heads=8),
        img_size=224,
        patch_size=16,
        drop_rate=0.2,
    ),
    head=dict(in_channels=128, num_classes=10, loss=dict(_delete_=True, type="CrossEntropyLoss")),
    train_cfg=None,
)

# CIFAR's arrays are RGB already.
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=False)
resize = dict(type="Resize", scale=(250, 250), backend="pillow")
train_pipeline = [
    resize,
    dict(type="RandomCrop", crop_size=224),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackInputs"),
]
test_pipeline = [resize, dict(type="CenterCrop", crop_size=224), dict(type="PackInputs")]
data = dict(type="CIFAR10", data_root="data/cifar10", download=False)
train_dataloader = dict(
    batch_size=128,
    num_workers=4,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(**data, split="train", pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=128,
    num_workers=4,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(**data, split="test", pipeline=test_pipeline),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="Accuracy", topk=(1,))
test_evaluator = val_evaluator

optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-4))
param_scheduler = [dict(type="CosineAnnealingLR")]
train_cfg = dict(by_epoch=True, max_epochs=100, val_interval=1)
val_cfg = dict()
test_cfg = dict()
