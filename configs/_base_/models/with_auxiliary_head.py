# MMSegmentation's usual second head, on the third level.
_base_ = ["segmentor.py"]
model = dict(
    auxiliary_head=dict(
        type="FCNHead",
        in_index=2,
        channels=256,
        num_convs=1,
        concat_input=False,
        num_classes=19,
        norm_cfg=dict(type="SyncBN"),
        loss_decode=dict(type="CrossEntropyLoss", loss_weight=0.4),
    )
)
