# Frames of about 240 × 180 on a CPU, without a model.
_base_ = ["datasets/camvid.py", "schedules/adamw_3k.py", "default_runtime.py"]
train_dataloader = dict(num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = val_dataloader
default_hooks = dict(checkpoint=dict(interval=1000))
