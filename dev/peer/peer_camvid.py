# The peer on CamVid. It needs: pip install segmentation-models-pytorch albumentations
_base_ = ["../../configs/_base_/camvid_3k.py"]
custom_imports = dict(imports=["smp_peer"])
model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(128, 128),
    ),
    backbone=dict(type="PeerFPN", classes=11),
    decode_head=dict(type="PeerHead", num_classes=11, loss_decode=dict(type="PeerLoss")),
    test_cfg=dict(mode="whole"),
)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="Resize", scale=(240, 180), keep_ratio=True),
    dict(type="PeerAugmentation", side=128),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
optim_wrapper = dict(clip_grad=None, paramwise_cfg=dict(custom_keys={"fpn.encoder": dict(lr_mult=0.25)}))
