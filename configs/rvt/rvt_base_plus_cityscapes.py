# RVT-B* without TAP and ADL, untuned. Get its weights from RVT's authors. They have the linear feed-forward.
_base_ = ["rvt_base_plus_tapadl_cityscapes.py"]
model = dict(
    tap=None, adl=None, backbone=dict(feed_forward="linear", init_cfg=dict(checkpoint="checkpoints/rvt_base*.pth"))
)
