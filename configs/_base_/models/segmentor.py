# What every segmentor here shares: TAP, ADL, ImageNet's normalisation and the paper's sliding window.
model = dict(
    type="TapAdlEncoderDecoder",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(1024, 1024),  # smaller training crops are padded to this
    ),
    tap=dict(num_branches=4),
    adl=dict(type="AttentionDiversificationLoss", loss_weight=1.0, threshold=2.0, variant="paper"),
    decode_head=dict(num_classes=19, norm_cfg=dict(type="SyncBN")),
    test_cfg=dict(mode="slide", crop_size=(1024, 1024), stride=(768, 768)),
)
