_base_ = ["rvt_base_plus_tapadl_imagenet.py"]
model = dict(backbone=dict(arch="small"), head=dict(in_channels=384))
