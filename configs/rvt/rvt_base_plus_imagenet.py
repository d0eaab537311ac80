# RVT-B*. Its published weights have the linear feed-forward, unlike those with TAP.
_base_ = ["rvt_base_plus_tapadl_imagenet.py"]
model = dict(tap=None, adl=None, backbone=dict(feed_forward="linear"))
