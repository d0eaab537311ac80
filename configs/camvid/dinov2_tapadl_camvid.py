# The robust DINOv2 with TAP, and with a tenth of the paper's ADL where its adapters are. The full weight did harm.
_base_ = ["dinov2_robust_camvid.py"]
model = dict(
    tap=dict(_delete_=True, num_branches=4),
    adl=dict(_delete_=True, type="AttentionDiversificationLoss", loss_weight=0.1, blocks=(0.5, 1)),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={".tap.": dict(lr_mult=1.8, decay_mult=0.0)}))
