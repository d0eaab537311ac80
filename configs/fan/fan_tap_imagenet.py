# TAP alone.
_base_ = ["../fan_tapadl_imagenet.py"]
model = dict(adl=None)
