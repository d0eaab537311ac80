# SegFormer-B5 with TAP and ADL, on MMSegmentation's recipe and with SegFormer's original head.
_base_ = ["_base_/models/segmentor.py", "_base_/cityscapes_160k.py"]
release = "https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/segformer/"
model = dict(
    backbone=dict(
        type="MixVisionTransformer",
        embed_dims=64,
        num_heads=[1, 2, 5, 8],
        num_layers=[3, 6, 40, 3],
        drop_path_rate=0.1,
        init_cfg=dict(type="Pretrained", checkpoint=release + "mit_b5_20220624-658746d9.pth"),
    ),
    decode_head=dict(type="FoldedSegformerHead", in_channels=[64, 128, 320, 512], channels=768),
)
