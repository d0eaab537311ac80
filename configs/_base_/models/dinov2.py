# DINOv2-small from timm, with Hugging Face's weights. Its patches are 14 pixels wide, so crops are multiples of 14.
_base_ = ["segmentor.py"]
model = dict(
    data_preprocessor=dict(size=(518, 518)),
    backbone=dict(
        type="TIMMBackbone",
        model_name="vit_small_patch14_dinov2",
        pretrained=False,
        out_indices=(2, 5, 8, 11),
        dynamic_img_size=True,
        dynamic_img_pad=True,
        init_cfg=dict(type="Pretrained", checkpoint="hf://facebook/dinov2-small"),
    ),
    decode_head=dict(type="FoldedSegformerHead", in_channels=[384] * 4, channels=256),
    test_cfg=dict(crop_size=(518, 518), stride=(350, 350)),
)
