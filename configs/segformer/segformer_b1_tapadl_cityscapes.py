_base_ = ["../segformer_tapadl_cityscapes.py"]
checkpoint = _base_.release + "mit_b1_20220624-02e5a6a1.pth"
model = dict(
    backbone=dict(num_layers=[2, 2, 2, 2], init_cfg=dict(checkpoint=checkpoint)), decode_head=dict(channels=256)
)
