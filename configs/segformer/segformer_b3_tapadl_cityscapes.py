_base_ = ["../segformer_tapadl_cityscapes.py"]
checkpoint = _base_.release + "mit_b3_20220624-13b1141c.pth"
model = dict(backbone=dict(num_layers=[3, 4, 18, 3], init_cfg=dict(checkpoint=checkpoint)))
