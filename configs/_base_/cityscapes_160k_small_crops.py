# The same with crops of 512, two per GPU, for backbones whose maps are too large at 1024. Untuned.
_base_ = ["cityscapes_160k.py"]
crop_size = (512, 512)
train_pipeline = _base_.train_pipeline
train_pipeline[3].update(crop_size=crop_size)
train_dataloader = dict(batch_size=2, dataset=dict(pipeline=train_pipeline))
