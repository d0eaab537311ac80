# What the ImageNet classifiers share: TAP, ADL, label smoothing, and Mixup or CutMix on each batch, equally likely.
model = dict(
    type="TapAdlImageClassifier",
    tap=dict(num_branches=4),
    adl=dict(type="AttentionDiversificationLoss", loss_weight=1.0, threshold=2.0, variant="paper"),
    head=dict(
        type="LinearClsHead",
        num_classes=1000,
        loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1, mode="original"),
        init_cfg=dict(type="TruncNormal", layer="Linear", std=0.02),
    ),
    train_cfg=dict(augments=[dict(type="Mixup", alpha=0.8), dict(type="CutMix", alpha=1.0)]),
)
