# DINOv2-small with TAP and ADL. No recipe was published: this is FAN's at crops of 518, and is untuned.
_base_ = ["_base_/models/dinov2.py", "_base_/cityscapes_160k_small_crops.py"]
train_pipeline = _base_.train_pipeline
train_pipeline[3].update(crop_size=(518, 518))
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
