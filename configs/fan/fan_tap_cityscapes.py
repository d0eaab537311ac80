# TAP alone. It starts from FAN's own weights, to which FAN's non-commercial terms apply.
_base_ = ["../fan_tapadl_cityscapes.py"]
release = "https://github.com/zhoudaquan/fully_attentional_network_ckpt/releases/download/v1.0.0/"
model = dict(adl=None, backbone=dict(init_cfg=dict(checkpoint=release + "fan_hybrid_base.pth.tar")))
