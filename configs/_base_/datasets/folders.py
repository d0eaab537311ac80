# Your own data: images/{train,val}/NAME.jpg and annotations/{train,val}/NAME.png, scored at their own size.
# A label image holds 0 for the first class, 1 for the second, and so on, and 255 for pixels to ignore.
_base_ = ["cityscapes.py"]
# An example. Set your own names in each loader's `metainfo`, and their number as the head's `num_classes`.
metainfo = dict(
    classes=["sky", "building", "pole", "road", "pavement", "tree", "sign", "fence", "car", "pedestrian", "bicyclist"]
)
crop_size = (512, 512)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(
        type="RandomChoice",
        transforms=[dict(type="Resize", scale_factor=n / 10, keep_ratio=True) for n in range(5, 21)],
    ),
    dict(type="RandomCrop", crop_size=crop_size, cat_max_ratio=0.75),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PhotoMetricDistortion"),
    dict(type="PackSegInputs"),
]
test_pipeline = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), dict(type="PackSegInputs")]
train_dataloader = dict(
    dataset=dict(type="PlainFolders", data_root="data/own", metainfo=metainfo, pipeline=train_pipeline)
)
val_dataloader = dict(
    dataset=dict(type="PlainFolders", data_root="data/own", metainfo=metainfo, pipeline=test_pipeline)
)
test_dataloader = val_dataloader
