# It starts from FAN's own weights, to which FAN's non-commercial terms apply, with TAP as the identity.
_base_ = ["../fan_tapadl_cityscapes.py"]
release = "https://github.com/zhoudaquan/fully_attentional_network_ckpt/releases/download/v1.0.0/"
model = dict(
    backbone=dict(arch="small", init_cfg=dict(checkpoint=release + "fan_hybrid_small.pth.tar", ema=True)),
    decode_head=dict(in_channels=[128, 256, 384, 384]),
)
