# The robust DINOv2-small with TAP and a tenth of the paper's ADL, as on CamVid. Not yet trained at full scale.
_base_ = ["dinov2_robust_cityscapes.py"]
model = dict(
    tap=dict(_delete_=True, num_branches=4),
    adl=dict(_delete_=True, type="AttentionDiversificationLoss", loss_weight=0.1, blocks=(0.5, 1)),
)
