_base_ = ["dat_tiny_tapadl_imagenet.py"]
model = dict(backbone=dict(arch="small", drop_path_rate=0.3))
