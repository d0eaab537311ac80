# SegFormer-B5 without TAP and ADL.
_base_ = ["../segformer_tapadl_cityscapes.py"]
model = dict(tap=None, adl=None)
