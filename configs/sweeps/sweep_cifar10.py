# Small models from scratch: each transformer without and with TAP and ADL, and ResNet-18.
config = "vit_tapadl_cifar10"
seeds = [0, 1, 2]
benchmarks = ["clean", dict(benchmark="corruptions", max_images=1000)]

plain = {"model.tap": None, "model.adl": None}
small = {
    "model.backbone.arch": dict(num_layers=10, embed_dims=256, feedforward_channels=768, num_heads=8),
    "model.head.in_channels": 256,
}
hybrid = {"model.backbone.type": "ResNetViT", "train_dataloader.batch_size": 64}
transformers = {
    "ViT-XS/32": {"model.backbone.patch_size": 32},
    "ViT-XS/16": {},
    "ViT-S/32": {**small, "model.backbone.patch_size": 32},
    "ViT-S/16": small,
    "ResNet-18 + ViT-XS": hybrid,
    "ResNet-18 + ViT-S": {**hybrid, **small},
}
arms = {
    **{name: {**arm, **plain} for name, arm in transformers.items()},
    **{f"{name} + TAP + ADL": arm for name, arm in transformers.items()},
    "ResNet-18": {
        **plain,
        "model.backbone": dict(_delete_=True, type="ResNet", depth=18),
        "model.neck": dict(type="GlobalAveragePooling"),
        "model.head.in_channels": 512,
    },
}
