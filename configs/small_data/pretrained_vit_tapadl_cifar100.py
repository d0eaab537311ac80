_base_ = ["../_base_/pretrained_vit_10e.py", "../_base_/datasets/cifar100.py"]
model = dict(head=dict(num_classes=100))
