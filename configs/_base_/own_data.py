# FAN-B with TAP and ADL on plain folders, at crops of 512.
_base_ = ["models/fan.py", "datasets/folders.py", "schedules/adamw_160k.py", "default_runtime.py"]
checkpoint = "https://github.com/guoyongcs/TAPADL/releases/download/v1.0/tapadl_fan_base.pth.tar"
model = dict(
    data_preprocessor=dict(size=(512, 512)),
    backbone=dict(init_cfg=dict(type="Pretrained", checkpoint=checkpoint)),
    test_cfg=dict(crop_size=(512, 512), stride=(384, 384)),
)
