_base_ = ["dat_tiny_tapadl_imagenet.py"]
model = dict(tap=None, adl=None)
