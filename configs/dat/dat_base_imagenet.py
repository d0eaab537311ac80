_base_ = ["dat_base_tapadl_imagenet.py"]
model = dict(tap=None, adl=None)
