# The nano FAN on CamVid's 11 classes, from the SegNet tutorial's folders.
_base_ = ["../_base_/models/fan_nano.py", "../_base_/camvid_3k.py"]
model = dict(decode_head=dict(num_classes=11))
