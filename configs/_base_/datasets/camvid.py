# CamVid from the SegNet tutorial's folders, at half size. Its splits are train, val and dusk.
_base_ = ["cityscapes.py"]
crop_size = (128, 128)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="RandomResize", scale=(240, 180), ratio_range=(0.75, 1.5), keep_ratio=True),
    dict(type="RandomCrop", crop_size=crop_size, cat_max_ratio=0.75),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PhotoMetricDistortion"),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="Resize", scale=(240, 180), keep_ratio=True),
    dict(type="LoadAnnotations"),
    dict(type="PackSegInputs"),
]
tta_pipeline = [*test_pipeline[:2], *_base_.tta_pipeline[1:]]
train_dataloader = dict(
    batch_size=4, dataset=dict(type="CamVidFolders", data_root="data/CamVid", pipeline=train_pipeline)
)
val_dataloader = dict(dataset=dict(type="CamVidFolders", data_root="data/CamVid", pipeline=test_pipeline))
test_dataloader = val_dataloader
