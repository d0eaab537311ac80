# The same recipe on ACDC. `tools/test.py` scores a Cityscapes checkpoint with it, as the paper does,
# and `tools/train.py` trains on ACDC's own training split.
_base_ = ["fan_tapadl_cityscapes.py"]
benchmark = "acdc"
train_dataloader = dict(dataset=dict(type="ACDCFolders", data_root="data/acdc"))
val_dataloader = dict(dataset=dict(type="ACDCFolders", data_root="data/acdc"))
test_dataloader = val_dataloader
