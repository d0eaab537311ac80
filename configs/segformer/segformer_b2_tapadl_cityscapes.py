_base_ = ["../segformer_tapadl_cityscapes.py"]
checkpoint = _base_.release + "mit_b2_20220624-66e8bf70.pth"
model = dict(backbone=dict(num_layers=[3, 4, 6, 3], init_cfg=dict(checkpoint=checkpoint)))
