_base_ = ["../fan_tapadl_imagenet.py"]
model = dict(backbone=dict(arch="tiny", drop_path_rate=0.1), head=dict(in_channels=192))
