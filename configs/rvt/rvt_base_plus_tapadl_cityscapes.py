# RVT-B* with TAP and ADL. No recipe was published: this is FAN's at crops of 512, and is untuned.
_base_ = ["../_base_/models/segmentor.py", "../_base_/cityscapes_160k_small_crops.py"]
checkpoint = "https://github.com/guoyongcs/TAPADL/releases/download/v1.0/tapadl_rvt_base.pth.tar"
model = dict(
    data_preprocessor=dict(size=(512, 512)),
    backbone=dict(
        type="RVT",
        arch="base",
        paas_blocks=5,
        drop_path_rate=0.1,
        norm_cfg=dict(type="SyncBN"),
        init_cfg=dict(type="Pretrained", checkpoint=checkpoint),
    ),
    neck=dict(type="MultiLevelNeck", in_channels=[768] * 4, out_channels=256, scales=[4, 2, 1, 1]),
    decode_head=dict(type="FoldedSegformerHead", in_channels=[256] * 4, channels=768),
    test_cfg=dict(crop_size=(512, 512), stride=(384, 384)),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(neck=dict(lr_mult=10.0))))
