_base_ = ["../segformer_tapadl_cityscapes.py"]
checkpoint = _base_.release + "mit_b4_20220624-d588d980.pth"
model = dict(backbone=dict(num_layers=[3, 8, 27, 3], init_cfg=dict(checkpoint=checkpoint)))
