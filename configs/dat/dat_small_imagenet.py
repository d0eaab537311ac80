_base_ = ["dat_small_tapadl_imagenet.py"]
model = dict(tap=None, adl=None)
