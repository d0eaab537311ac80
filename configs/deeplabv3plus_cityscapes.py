# DeepLabv3+ on ResNet-101, the paper's CNN baseline, on MMSegmentation's recipe: two images on each of 4 GPUs.
_base_ = ["_base_/models/with_auxiliary_head.py", "_base_/cityscapes_160k.py"]
crop_size = (512, 1024)
model = dict(
    tap=None,
    adl=None,
    data_preprocessor=dict(size=crop_size),
    backbone=dict(
        type="ResNetV1c",
        depth=101,
        dilations=(1, 1, 2, 4),
        strides=(1, 2, 1, 1),
        contract_dilation=True,
        norm_cfg=dict(type="SyncBN"),
        init_cfg=dict(type="Pretrained", checkpoint="open-mmlab://resnet101_v1c"),
    ),
    decode_head=dict(
        type="DepthwiseSeparableASPPHead",
        in_channels=2048,
        in_index=3,
        channels=512,
        dilations=(1, 12, 24, 36),
        c1_in_channels=256,
        c1_channels=48,
    ),
    auxiliary_head=dict(in_channels=1024),
    test_cfg=dict(_delete_=True, mode="whole"),
)
train_pipeline = _base_.train_pipeline
train_pipeline[3].update(crop_size=crop_size)
train_dataloader = dict(batch_size=2, dataset=dict(pipeline=train_pipeline))
optim_wrapper = dict(
    _delete_=True, type="OptimWrapper", optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=5e-4)
)
param_scheduler = [dict(type="PolyLR", power=0.9, eta_min=1e-4, by_epoch=False)]
train_cfg = dict(max_iters=80000)
