import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmseg_tapadl.cli import main
from tests import layouts


def test_tensorboard_shows_each_layers_adl_and_taps_branches(tmp_path):
    data = layouts.cityscapes(tmp_path / "data", dict(train=2, val=1))
    options = ["visualizer.vis_backends.0.type=TensorboardVisBackend", "train_cfg.max_iters=2", "val_cfg=None"]
    options += ["train_dataloader.batch_size=2", "model.adl.threshold=1", "default_hooks.logger.interval=1"]
    folders = ["--data-root", str(data), "--work-dir", str(tmp_path / "work")]
    main(["train", "fan_nano_tapadl_cityscapes", *folders, "--cfg-options", *options])

    (path,) = tmp_path.rglob("events.out.tfevents.*")
    events = EventAccumulator(str(path)).Reload()
    first = {tag: events.Scalars(tag)[0].value for tag in events.Tags()["scalars"]}
    assert sum(first[f"adl/layer{layer}"] for layer in range(4)) / 4 == pytest.approx(first["loss_adl"], rel=1e-5)
    assert first["loss_adl"] > 0
    assert 0 < first["adl_active"] <= 1
    assert sum(first[f"tap/branch{branch}"] for branch in range(4)) == pytest.approx(1)
