# A small FAN that trains from scratch on two CPU cores, on frames of about 240 × 180 in the Cityscapes layout.
_base_ = ["_base_/models/fan_nano.py", "_base_/camvid_3k.py"]
train_dataloader = dict(dataset=dict(type="CityscapesFolders", data_root="data/cityscapes"))
val_dataloader = dict(dataset=dict(type="CityscapesFolders", data_root="data/cityscapes"))
test_dataloader = val_dataloader
