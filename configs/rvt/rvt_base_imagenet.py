_base_ = ["rvt_base_plus_imagenet.py"]
model = dict(backbone=dict(paas_blocks=0), patch_augmentation=False)
