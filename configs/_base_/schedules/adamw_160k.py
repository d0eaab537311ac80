# The paper's schedule, for one image on each of 8 GPUs.
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=6e-5, weight_decay=0.01),
    paramwise_cfg=dict(
        norm_decay_mult=0.0,
        custom_keys={"decode_head": dict(lr_mult=10.0), "decode_head.bn": dict(lr_mult=10.0, decay_mult=0.0)},
    ),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=1e-6, by_epoch=False, end=1500),
    dict(type="PolyLR", power=1.0, by_epoch=False, begin=1500),  # reaches 0 at `max_iters`
]
train_cfg = dict(type="IterBasedTrainLoop", max_iters=160000, val_interval=4000)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
