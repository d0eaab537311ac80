# DAT-T without TAP and ADL, untuned.
_base_ = ["dat_tiny_tapadl_cityscapes.py"]
model = dict(tap=None, adl=None)
