# Does each family learn? Small instances on the five classes of CamVid crops that tools/crop_classes.py cuts out.
config = "vit_tapadl_pets"
seeds = [0]
benchmarks = ["clean"]

load, pack = [dict(type="LoadImageFromFile"), dict(type="Resize", scale=(64, 64))], dict(type="PackInputs")
crops = dict(_delete_=True, type="ClassFolders", data_root="data/crops")
overrides = {
    "train_dataloader.dataset": dict(crops, split="train", pipeline=[*load, dict(type="RandomFlip", prob=0.5), pack]),
    "train_dataloader.batch_size": 32,
    "train_dataloader.num_workers": 0,
    "test_dataloader.dataset": dict(crops, split="val", pipeline=[*load, pack]),
    "test_dataloader.num_workers": 0,
    "val_cfg": None,
    "model.head.num_classes": 5,
    "model.head.in_channels": 64,
    "optim_wrapper.optimizer.lr": 1e-3,
    "param_scheduler": [dict(type="CosineAnnealingLR", convert_to_iter_based=True)],
    "train_cfg.max_epochs": 3,
}

vit = dict(arch=dict(num_layers=2, embed_dims=64, feedforward_channels=192, num_heads=4), img_size=64)
rvt = dict(arch=dict(_delete_=True, channels=32, depths=(2, 1), heads=2), paas_blocks=2)
dat = dict(arch=dict(_delete_=True, channels=8, depths=(2, 2, 2, 2), heads=1), img_size=64, window_size=4)
arms = {
    "RVT": {
        "config": "rvt_tiny_plus_tapadl_imagenet",
        "model.backbone": rvt,
        "custom_hooks.0.momentum": 0.1,
        "auto_scale_lr.enable": False,
    },
    "DAT": {
        "config": "dat_tiny_tapadl_imagenet",
        "model.backbone": dat,
        "optim_wrapper.type": "OptimWrapper",
        "auto_scale_lr.enable": False,
    },
    "ViT": {"model.backbone": vit},
    "ResNet-18 + ViT": {"model.backbone": dict(vit, type="ResNetViT")},
    "ResNet-18": {
        "model.tap": None,
        "model.adl": None,
        "model.backbone": dict(_delete_=True, type="ResNet", depth=18),
        "model.neck": dict(type="GlobalAveragePooling"),
        "model.head.in_channels": 512,
    },
}
