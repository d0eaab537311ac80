# The real-time model on CamVid at half size, as `init --model fast` writes it.
_base_ = ["../_base_/own/fast.py"]
crop_size = (128, 128)
model = dict(data_preprocessor=dict(size=crop_size), decode_head=dict(num_classes=11))
train_pipeline = _base_.train_pipeline
train_pipeline[2].update(scale=(240, 180))
train_pipeline[3].update(crop_size=crop_size)
test_pipeline = _base_.test_pipeline
test_pipeline[1].update(scale=(240, 180))
tta_pipeline = [*test_pipeline[:2], _base_.tta_pipeline[-1]]
data = dict(type="CamVidFolders", data_root="data/CamVid")
train_dataloader = dict(num_workers=0, dataset=dict(data, pipeline=train_pipeline))
val_dataloader = dict(num_workers=0, dataset=dict(data, pipeline=test_pipeline))
test_dataloader = val_dataloader
