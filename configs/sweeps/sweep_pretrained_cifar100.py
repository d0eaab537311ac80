_base_ = ["sweep_pretrained_cifar10.py"]
config = "pretrained_vit_tapadl_cifar100"
