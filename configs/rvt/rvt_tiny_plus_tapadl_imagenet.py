_base_ = ["rvt_base_plus_tapadl_imagenet.py"]
model = dict(backbone=dict(arch="tiny", paas_blocks=10), head=dict(in_channels=384))
