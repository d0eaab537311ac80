# Oxford-IIIT Pet, as cat against dog.
_base_ = ["vit_tapadl_cifar10.py"]
model = dict(head=dict(num_classes=2))
data_preprocessor = dict(to_rgb=True)
train_pipeline = [dict(type="LoadImageFromFile"), *_base_.train_pipeline]
test_pipeline = [dict(type="LoadImageFromFile"), *_base_.test_pipeline]
pets = dict(_delete_=True, type="OxfordPetSpecies", data_root="data/oxford-iiit-pet")
train_dataloader = dict(dataset=dict(**pets, split="trainval", pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(**pets, split="test", pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(**pets, split="test", pipeline=test_pipeline))
