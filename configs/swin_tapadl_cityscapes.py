# Swin-T with UPerNet, TAP and ADL: MMSegmentation's ADE20K recipe, moved to Cityscapes.
_base_ = ["_base_/models/with_auxiliary_head.py", "_base_/cityscapes_160k_small_crops.py"]
release = "https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/swin/"
model = dict(
    data_preprocessor=dict(size=(512, 512)),
    backbone=dict(
        type="SwinTransformer",
        drop_path_rate=0.3,
        init_cfg=dict(type="Pretrained", checkpoint=release + "swin_tiny_patch4_window7_224_20220317-1cdeb081.pth"),
    ),
    decode_head=dict(type="UPerHead", in_channels=[96, 192, 384, 768], in_index=[0, 1, 2, 3], channels=512),
    auxiliary_head=dict(in_channels=384),
    test_cfg=dict(_delete_=True, mode="whole"),
)
optim_wrapper = dict(
    paramwise_cfg=dict(
        _delete_=True, custom_keys=dict(norm=dict(decay_mult=0.0), relative_position_bias_table=dict(decay_mult=0.0))
    )
)
