# The Cityscapes model, scored under corruptions.
_base_ = ["fan_tapadl_cityscapes.py"]
benchmark = "cityscapes-c"
