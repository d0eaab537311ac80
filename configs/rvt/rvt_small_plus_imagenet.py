_base_ = ["rvt_small_plus_tapadl_imagenet.py"]
model = dict(tap=None, adl=None)
