# DAT-T with TAP and ADL. No recipe was published: this is FAN's at crops of 512, and is untuned.
_base_ = ["../_base_/models/segmentor.py", "../_base_/cityscapes_160k_small_crops.py"]
checkpoint = "checkpoints/dat_tiny_in1k_224.pth"  # from DAT's authors
model = dict(
    data_preprocessor=dict(size=(512, 512)),
    backbone=dict(type="DAT", arch="tiny", drop_path_rate=0.2, init_cfg=dict(type="Pretrained", checkpoint=checkpoint)),
    decode_head=dict(type="FoldedSegformerHead", in_channels=[96, 192, 384, 768], channels=768),
    test_cfg=dict(crop_size=(512, 512), stride=(384, 384)),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(_table=dict(decay_mult=0.0))))
