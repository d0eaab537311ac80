_base_ = ["../_base_/pretrained_vit_10e.py", "../_base_/datasets/pets.py"]
model = dict(head=dict(num_classes=2))
data_preprocessor = dict(to_rgb=True)
