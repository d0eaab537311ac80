# The paper's Cityscapes recipe, without a model.
_base_ = ["datasets/cityscapes.py", "schedules/adamw_160k.py", "default_runtime.py"]
default_hooks = dict(checkpoint=dict(interval=4000))
