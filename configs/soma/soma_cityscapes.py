# SoMA's published recipe for Cityscapes to ACDC (CVPR 2025): DINOv2-L with Mask2Former, for 4 GPUs.
# The adapters come from the SVD of the pretrained weights, as in the paper. The authors' released code takes the SVD
# before it loads those weights.
# Its authors report 78.75 mIoU on ACDC's test split. We have not trained it at full scale. It needs `mmdet`.
_base_ = ["../_base_/models/mask2former_head.py", "../_base_/cityscapes_160k.py"]
model = dict(
    type="TapAdlEncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(1024, 1024),
    ),
    backbone=dict(
        type="TIMMBackbone",
        model_name="vit_large_patch14_dinov2",
        pretrained=False,
        out_indices=(7, 11, 15, 23),
        patch_size=16,  # the kernel and the position table are resized as the weights load
        img_size=1024,
        dynamic_img_size=True,
        dynamic_img_pad=True,
        init_cfg=dict(type="Pretrained", checkpoint="hf://facebook/dinov2-large"),
    ),
    neck=dict(type="Rescale", factors=(4, 2, 1, 0.5)),
    tune=dict(method="soma", rank=16, frozen_blocks=8),
    decode_head=dict(in_channels=[1024] * 4),
    test_cfg=dict(mode="slide", crop_size=(1024, 1024), stride=(683, 683)),
)
train_pipeline = _base_.train_pipeline
train_pipeline[2] = dict(
    type="RandomChoiceResize",
    scales=[int(102.4 * n) for n in range(5, 21)],
    resize_type="ResizeShortestEdge",
    max_size=4096,
)
train_dataloader = dict(batch_size=2, dataset=dict(pipeline=train_pipeline))
# Each data set is scored at its own size.
test_pipeline = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), dict(type="PackSegInputs")]
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
total_batch = 8
optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.05),
    paramwise_cfg=dict(
        norm_decay_mult=0.0,
        custom_keys=dict(
            backbone=dict(lr_mult=0.5),
            query_embed=dict(decay_mult=0.0),
            query_feat=dict(decay_mult=0.0),
            level_embed=dict(decay_mult=0.0),
        ),
    ),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-6, by_epoch=False, end=10000),
    dict(type="PolyLR", power=0.9, by_epoch=False, begin=10000),
    dict(type="CosineAnnealingParamScheduler", param_name="weight_decay", eta_min=1e-5, by_epoch=False),
]
train_cfg = dict(max_iters=40000)
ema = dict(momentum=2e-4, begin_iter=20000)
weights = "averaged"
