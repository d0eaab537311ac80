_base_ = ["../segformer_tapadl_cityscapes.py"]
checkpoint = _base_.release + "mit_b0_20220624-7e0fe6dd.pth"
model = dict(
    backbone=dict(embed_dims=32, num_layers=[2, 2, 2, 2], init_cfg=dict(checkpoint=checkpoint)),
    decode_head=dict(in_channels=[32, 64, 160, 256], channels=256),
)
