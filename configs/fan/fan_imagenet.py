# The paper's baseline.
_base_ = ["../fan_tapadl_imagenet.py"]
model = dict(tap=None, adl=None)
