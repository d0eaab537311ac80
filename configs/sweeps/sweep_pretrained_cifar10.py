# Fine-tuning pretrained ViTs, without and with TAP and ADL, against a pretrained ResNet-18.
config = "pretrained_vit_tapadl_cifar10"
seeds = [0, 1, 2]
benchmarks = ["clean", dict(benchmark="corruptions", max_images=1000)]

plain = {"model.tap": None, "model.adl": None}
base = {
    "model.backbone.arch": "base",
    "model.backbone.init_cfg.checkpoint": "hf://google/vit-base-patch16-224",
    "model.head.in_channels": 768,
}
weights = dict(type="Pretrained", checkpoint="hf://timm/resnet18.a1_in1k")
arms = {
    "ViT-Tiny": plain,
    "ViT-Tiny + TAP + ADL": {},
    "ViT-B": {**base, **plain},
    "ViT-B + TAP + ADL": base,
    "ResNet-18": {
        **plain,
        "model.backbone": dict(_delete_=True, type="ResNet", depth=18, init_cfg=weights),
        "model.neck": dict(type="GlobalAveragePooling"),
        "model.head.in_channels": 512,
        "data_preprocessor.mean": [123.675, 116.28, 103.53],
        "data_preprocessor.std": [58.395, 57.12, 57.375],
    },
}
