# ViT-XS/16 with TAP and ADL from scratch on one GPU, without a data set.
_base_ = ["models/classifier.py", "classification_runtime.py"]
model = dict(
    backbone=dict(
        type="VisionTransformer",
        arch=dict(num_layers=8, embed_dims=128, feedforward_channels=384, num_heads=8),
        img_size=224,
        patch_size=16,
        drop_rate=0.2,
    ),
    head=dict(in_channels=128, loss=dict(_delete_=True, type="CrossEntropyLoss")),
    train_cfg=None,
)
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])

optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-4))
param_scheduler = [dict(type="CosineAnnealingLR")]
train_cfg = dict(by_epoch=True, max_epochs=100, val_interval=1)
val_cfg = dict()
test_cfg = dict()
