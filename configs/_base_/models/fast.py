# A real-time segmenter: a feature pyramid on timm's MobileNetV3, whose ImageNet weights are under Apache 2.0.
_base_ = ["segmentor.py"]
model = dict(
    tap=None,
    adl=None,
    standardise=True,
    data_preprocessor=dict(
        batch_augments=[dict(type="Light", prob=0.4), dict(type="Smudges", prob=0.3), dict(type="Camera", prob=0.5)]
    ),
    backbone=dict(
        type="TimmEncoder", model_name="mobilenetv3_large_100.ra_in1k", pretrained=True, out_indices=(1, 2, 3, 4)
    ),
    decode_head=dict(
        type="LightFPNHead",
        in_channels=[24, 40, 112, 960],
        channels=64,
        loss_decode=dict(type="BalancedCrossEntropyLoss"),
    ),
    test_cfg=dict(_delete_=True, mode="whole"),
)
