# `init --model teacher-base`: the recipe of `teacher.py` on DINOv2-base.
_base_ = ["teacher.py"]
model = dict(
    backbone=dict(model_name="vit_base_patch14_dinov2", init_cfg=dict(checkpoint="hf://facebook/dinov2-base")),
    decode_head=dict(in_channels=[768] * 4),
)
