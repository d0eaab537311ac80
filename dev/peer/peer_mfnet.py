# The peer on the MFNet frames of docs/results.md, at the scale and crop that `init --model fast` chooses for them.
_base_ = ["peer_camvid.py"]
classes = ["background", "car", "person", "bike", "kerb", "bollard", "cone"]
model = dict(
    data_preprocessor=dict(size=(160, 160)),
    backbone=dict(classes=len(classes)),
    decode_head=dict(num_classes=len(classes)),
)
train_pipeline = _base_.train_pipeline
train_pipeline[2].update(scale=(320, 240))
train_pipeline[3].update(side=160)
test_pipeline = _base_.test_pipeline
test_pipeline[1].update(scale=(320, 240))
data = dict(
    type="Exported",
    format="masks",
    data_root="data/mfnet/export",
    conditions=["day", "night"],
    metainfo=dict(classes=classes),
)
train_dataloader = dict(dataset=dict(data, split="train", pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data, split="val", pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(data, split="test", pipeline=test_pipeline))
