_base_ = ["dat_base_384_tapadl_imagenet.py"]
model = dict(tap=None, adl=None)
load_from = "checkpoints/dat_base_in1k_224.pth"  # from DAT's authors, or your own run
