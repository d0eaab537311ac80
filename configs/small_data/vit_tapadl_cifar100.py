_base_ = ["../_base_/small_vit_100e.py", "../_base_/datasets/cifar100.py"]
model = dict(head=dict(num_classes=100))
