_base_ = ["sweep_cifar10.py"]
config = "vit_tapadl_pets"
