# A FAN for CPUs, trained from scratch on crops of 128 × 128.
_base_ = ["fan.py"]
model = dict(
    data_preprocessor=dict(size=(128, 128)),
    backbone=dict(arch="nano", norm_cfg=dict(type="BN"), recompute=False),
    decode_head=dict(in_channels=[24, 48, 96, 96], channels=64, norm_cfg=dict(type="BN"), recompute=False),
    test_cfg=dict(_delete_=True, mode="whole"),
)
