# Fine-tuning ViT-Tiny with TAP, ADL and label smoothing, without a data set. The recipe is ours, and is untuned.
_base_ = ["small_vit_100e.py"]
model = dict(
    backbone=dict(
        arch="deit-tiny",  # MMPretrain's name for this size
        drop_rate=0.0,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"),
    ),
    head=dict(in_channels=192, loss=dict(type="LabelSmoothLoss", label_smooth_val=0.1, mode="original")),
)
data_preprocessor = dict(mean=[127.5] * 3, std=[127.5] * 3)  # as in its pretraining
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, end=1, convert_to_iter_based=True),
    dict(type="CosineAnnealingLR", begin=1, convert_to_iter_based=True),
]
train_cfg = dict(max_epochs=10)
