_base_ = ["rvt_tiny_plus_tapadl_imagenet.py"]
model = dict(tap=None, adl=None)
