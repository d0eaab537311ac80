# `init --model fast`: the real-time model, on the recipe that docs/results.md measures.
_base_ = ["../models/fast.py", "../datasets/cityscapes.py", "../schedules/adamw_3k.py", "../default_runtime.py"]
model = dict(backbone=dict(norm_eval=True))
train_pipeline = _base_.train_pipeline
train_pipeline[2].update(ratio_range=(0.75, 1.5))
train_pipeline[3].update(type="ClassUniformCrop")
train_dataloader = dict(batch_size=4, dataset=dict(pipeline=train_pipeline))
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.25))))
train_cfg = dict(max_iters=4000, val_interval=500)
default_hooks = dict(checkpoint=dict(interval=500))
