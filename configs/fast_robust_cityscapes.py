# The real-time model on the recipe that was best on CamVid, for 8 GPUs. Not yet trained at full scale.
# Its rates are half of CamVid's, a guess for a run that is ten times as long.
_base_ = ["_base_/own/fast.py"]
crop_size = (768, 768)
model = dict(data_preprocessor=dict(size=crop_size))
train_pipeline = _base_.train_pipeline
train_pipeline[3].update(crop_size=crop_size)
train_dataloader = dict(batch_size=2, dataset=dict(pipeline=train_pipeline))
optim_wrapper = dict(optimizer=dict(lr=1e-3))
train_cfg = dict(max_iters=40000, val_interval=4000)
default_hooks = dict(checkpoint=dict(interval=4000))
