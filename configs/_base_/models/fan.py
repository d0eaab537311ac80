_base_ = ["segmentor.py"]
model = dict(
    backbone=dict(type="FAN", arch="base", norm_cfg=dict(type="SyncBN")),
    decode_head=dict(type="FoldedSegformerHead", in_channels=[128, 256, 448, 448], channels=768),
)
