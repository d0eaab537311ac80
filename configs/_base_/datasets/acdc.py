# ACDC as downloaded, all four conditions, with the Cityscapes recipe.
_base_ = ["cityscapes.py"]
train_dataloader = dict(dataset=dict(type="ACDCFolders", data_root="data/acdc"))
val_dataloader = dict(dataset=dict(type="ACDCFolders", data_root="data/acdc"))
test_dataloader = val_dataloader
