import json
import pickle

import numpy as np
import pytest
import torch
from mmengine import dist
from mmengine.config import Config
from mmengine.dataset import DefaultSampler
from PIL import Image

from mmseg_tapadl.cli import main
from mmseg_tapadl.config import CONFIGS
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import ExactIoUMetric, evaluate
from tests import layouts, segmentors
from tests.datasets import own


def test_training_keeps_the_best_checkpoint_by_a_robustness_score(tmp_path, city, adverse, monkeypatch):
    cfg = segmentors.config()
    clean = dict(cfg.test_dataloader.dataset, data_root=str(city))
    sets = dict(type="ValidationSets", dataset=clean, acdc_root=str(adverse), corruptions=["frost"], max_images=2)
    cfg.merge_from_dict(Config.fromfile(CONFIGS / "_base_/default_runtime.py").to_dict())
    cfg.pop("test_dataloader")
    cfg.model.data_preprocessor.size = (48, 64)
    cfg.default_hooks.checkpoint.update(interval=2, save_best="acdc/mIoU")
    cfg.train_dataloader = dict(batch_size=2, sampler=dict(type="InfiniteSampler"), dataset=dict(clean, split="train"))
    cfg.val_dataloader = dict(batch_size=1, sampler=dict(type="DefaultSampler", shuffle=False), dataset=sets)
    cfg.train_cfg, cfg.val_cfg = dict(type="IterBasedTrainLoop", max_iters=6, val_interval=2), dict(type="ValLoop")
    cfg.optim_wrapper, cfg.val_evaluator = dict(optimizer=dict(type="Adam", lr=0.02)), dict(type="ExactIoUMetric")
    cfg.dump(tmp_path / "train.py")
    logged, real = [], ExactIoUMetric.evaluate
    monkeypatch.setattr(ExactIoUMetric, "evaluate", lambda *args: logged.append(real(*args)) or dict(logged[-1]))
    main(["train", str(tmp_path / "train.py"), "--work-dir", str(tmp_path)])

    def benchmark(name, **options):
        (checkpoint,) = tmp_path.glob("best_*.pth")
        return evaluate(cfg, checkpoint, tmp_path, name, batch_size=1, **options)["mIoU"]

    best = max(logged, key=lambda metrics: metrics["acdc/mIoU"])
    assert len(logged) == 3
    assert best["mIoU"] == pytest.approx(benchmark("clean"))
    assert best["acdc/mIoU"] == pytest.approx(benchmark("acdc", data_root=adverse))
    subset = dict(corruptions=["frost"], severities=[3], max_images=2)
    assert best["corrupted/mIoU"] == pytest.approx(benchmark("cityscapes-c", **subset))


def test_a_stock_data_set_trains_and_keeps_the_best_checkpoint_by_a_condition(tmp_path):
    root = layouts.plain(tmp_path / "own", {"train": 4, "val/day": 2, "val/night": 2})
    for path in root.rglob("*.png"):  # the value 11 in place of 255, which the head is told too
        layouts.save(np.asarray(Image.open(path)).clip(max=11), path)
    data = own.training(root, "BaseSegDataset", ignore_index=11, conditions=["day", "night"])
    cfg = segmentors.config(5)
    cfg.merge_from_dict(Config.fromfile(CONFIGS / "_base_/default_runtime.py").to_dict())
    cfg.pop("test_dataloader")
    cfg.model.data_preprocessor.size, cfg.model.decode_head.ignore_index = (48, 64), 11
    cfg.default_hooks.checkpoint.update(interval=2, save_best="night/mIoU")
    cfg.train_dataloader = dict(data.train_dataloader, batch_size=2, sampler=dict(type="InfiniteSampler"))
    cfg.val_dataloader = dict(data.val_dataloader, batch_size=1, sampler=dict(type="DefaultSampler", shuffle=False))
    cfg.train_cfg, cfg.val_cfg = dict(type="IterBasedTrainLoop", max_iters=2, val_interval=2), dict(type="ValLoop")
    cfg.optim_wrapper, cfg.val_evaluator = dict(optimizer=dict(type="Adam", lr=0.02)), dict(type="ExactIoUMetric")
    cfg.dump(tmp_path / "train.py")
    main(["train", str(tmp_path / "train.py"), "--work-dir", str(tmp_path / "work")])

    (checkpoint,) = tmp_path.glob("work/best_night_mIoU*.pth")
    logged = json.loads(next(tmp_path.rglob("scalars.json")).read_text().splitlines()[-1])
    scored = evaluate(cfg, checkpoint, tmp_path / "work", "clean", batch_size=1)
    assert logged["mIoU"] == pytest.approx(scored["mIoU"])
    assert logged["IoU/road"] == pytest.approx(scored["IoU"]["road"])


def test_a_metric_that_would_pool_the_sets_is_refused():
    cfg = Config(dict(val_dataloader=dict(dataset=dict(type="ValidationSets")), val_evaluator=dict(type="IoUMetric")))
    with pytest.raises(InputError, match="ExactIoUMetric"):
        set_data_root(cfg, None)


def test_the_metric_holds_no_more_after_2000_images_than_after_200():
    metric, mask, held = ExactIoUMetric(), dict(data=torch.zeros(1, 4, 4, dtype=torch.long)), []
    metric.dataset_meta = dict(classes=["a", "b"])
    for more in (200, 1800):
        metric.process(None, [dict(gt_sem_seg=mask, pred_sem_seg=mask)] * more)
        held.append(len(pickle.dumps(metric)))
    assert held[1] - held[0] <= 1  # the count of images takes a second byte


@pytest.mark.parametrize("ranks", [1, 2, 4, 7])
def test_images_that_the_sampler_repeats_count_once(monkeypatch, ranks):
    """Image n has n + 1 pixels, and only the first image is right."""
    totals = []
    monkeypatch.setattr("mmseg_tapadl.evaluation.metric.on_every_rank", lambda own: totals.append(own()) or totals)
    for rank in range(ranks):
        monkeypatch.setattr(dist, "get_dist_info", lambda rank=rank: (rank, ranks))
        sampler = DefaultSampler(range(3), shuffle=False, seed=0)
        sampler.rank, sampler.world_size, sampler.total_size = rank, ranks, -(-3 // ranks) * ranks
        metric = ExactIoUMetric()
        metric.dataset_meta = dict(classes=["a", "b"])
        for n in sampler:
            label = torch.zeros(1, 1, n + 1, dtype=torch.long)
            metric.process(None, [dict(gt_sem_seg=dict(data=label), pred_sem_seg=dict(data=label + (n > 0)))])
        metrics = metric.evaluate(3)
    assert metrics["aAcc"] == pytest.approx(100 / 6)
