# ADL alone.
_base_ = ["../fan_tapadl_imagenet.py"]
model = dict(tap=None)
