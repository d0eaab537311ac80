# `init --model teacher`: the recipe of `dinov2.py` with a token for each 8 × 8 pixels, where DINOv2 has 14 × 14.
_base_ = ["dinov2.py"]
model = dict(
    backbone=dict(patch_size=8, img_size=37 * 8),  # the position table keeps its 37 × 37 entries
    decode_head=dict(channels=128),
    test_cfg=dict(_delete_=True, mode="whole"),
)
train_pipeline = _base_.train_pipeline
train_pipeline[2].update(ratio_range=(0.75, 1.5))
train_pipeline[3].update(type="ClassUniformCrop")
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
train_cfg = dict(max_iters=300, val_interval=100)  # on 100 daytime images, a longer run was worse at night
