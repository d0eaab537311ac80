# `init --model dinov2-base`: the recipe of `dinov2.py` on DINOv2-base.
_base_ = ["dinov2.py"]
model = dict(
    backbone=dict(model_name="vit_base_patch14_dinov2", init_cfg=dict(checkpoint="hf://facebook/dinov2-base")),
    decode_head=dict(in_channels=[768] * 4),
)
