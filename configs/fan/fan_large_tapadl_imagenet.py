_base_ = ["../fan_tapadl_imagenet.py"]
model = dict(backbone=dict(arch="large", drop_path_rate=0.45), head=dict(in_channels=480))
