# `init --model mmseg::CONFIG`: data and schedule. `init` writes that config's model and optimiser into its own.
_base_ = ["../datasets/cityscapes.py", "../schedules/adamw_3k.py", "../default_runtime.py"]
train_dataloader = dict(batch_size=4)
train_cfg = dict(max_iters=4000, val_interval=500)
default_hooks = dict(checkpoint=dict(interval=500))
