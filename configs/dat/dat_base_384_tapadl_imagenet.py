# DAT-B fine-tuned at 384, from its run at 224. Its position tables are resized as they load.
_base_ = ["dat_base_tapadl_imagenet.py"]
load_from = "work_dirs/dat_base_tapadl_imagenet/epoch_300.pth"
model = dict(backbone=dict(img_size=384, window_size=12))

train_pipeline = _base_.train_pipeline
train_pipeline[1].update(scale=384)
test_pipeline = _base_.test_pipeline
test_pipeline[1].update(scale=(438, 438))
test_pipeline[2].update(crop_size=384)
train_dataloader = dict(batch_size=32, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

optim_wrapper = dict(optimizer=dict(lr=2e-6, weight_decay=1e-8), clip_grad=dict(max_norm=5.0))
param_scheduler = [dict(type="CosineAnnealingLR", eta_min_ratio=0.05, convert_to_iter_based=True)]
train_cfg = dict(max_epochs=30)
