# Oxford-IIIT Pet, as cat against dog.
_base_ = ["cifar10.py"]
train_pipeline = [dict(type="LoadImageFromFile"), *_base_.train_pipeline]
test_pipeline = [dict(type="LoadImageFromFile"), *_base_.test_pipeline]
data = dict(_delete_=True, type="OxfordPetSpecies", data_root="data/oxford-iiit-pet")
train_dataloader = dict(dataset=dict(**data, split="trainval", pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(**data, split="test", pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(**data, split="test", pipeline=test_pipeline))
