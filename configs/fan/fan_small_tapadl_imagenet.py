_base_ = ["../fan_tapadl_imagenet.py"]
model = dict(backbone=dict(arch="small", drop_path_rate=0.25), head=dict(in_channels=384))
