# FAN-B-Hybrid with TAP and ADL: the paper's recipe, for 8 GPUs.
_base_ = ["_base_/models/fan.py", "_base_/cityscapes_160k.py"]
checkpoint = "https://github.com/guoyongcs/TAPADL/releases/download/v1.0/tapadl_fan_base.pth.tar"
model = dict(backbone=dict(init_cfg=dict(type="Pretrained", checkpoint=checkpoint)))
