"""The quick protocol. How near it comes on real photos is measured by dev/measure_quick.py."""

from collections import Counter

import numpy as np
import pytest
from mmengine.dataset import pseudo_collate
from mmengine.evaluator import Evaluator
from mmengine.registry import DefaultScope

from mmseg_tapadl.benchmarks.iou import mean_iou
from mmseg_tapadl.cli import main
from mmseg_tapadl.corruptions.protocols import assign_sets, ratio_estimate
from mmseg_tapadl.datasets.validation import ValidationSets, metric_names
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import ExactIoUMetric, evaluate, paired_interval, read_result
from mmseg_tapadl.evaluation.sets import read_set
from tests import layouts, segmentors

SETS = dict(corruptions=["gaussian_noise", "contrast"], severities=[2, 5])


@pytest.mark.parametrize(
    ("photos", "share", "each"), [(500, 0.1, 7), (57, 0.1, 7), (10, 0.1, 22), (2, 0.1, 72), (9, 1, 72)]
)
def test_every_photo_and_every_set_gets_its_share(photos, share, each):
    names = list(map(str, range(72)))
    assigned = assign_sets(names, photos, share)
    assert Counter(index for indices in assigned.values() for index in indices) == dict.fromkeys(range(photos), each)
    assert np.ptp([len(set(indices)) for indices in assigned.values()]) <= 1
    assert max(np.diff(indices).max() for indices in assigned.values()) <= -(-72 // each)
    assert (assigned == assign_sets(names, photos, share, draw=1)) == (each == 72)


def test_the_assignment_never_changes():
    """Stored estimates are paired with new ones through it."""
    assert assign_sets(list("abcd"), 12, 0.25) == dict(c=[0, 4, 8], d=[1, 5, 9], b=[2, 6, 10], a=[3, 7, 11])


def test_the_share_that_is_kept_carries_over():
    assert ratio_estimate(np.array([20.0, 5]), np.array([40.0, 0]), np.array(60.0)).tolist() == [30, 5]


def test_an_estimate_sees_the_full_protocols_pixels_is_marked_and_is_never_compared_with_it(tmp_path, capsys):
    root, model = layouts.cityscapes(tmp_path / "data", dict(val=12)), segmentors.files(tmp_path)

    def score(**options):
        return evaluate(*model, tmp_path, "cityscapes-c", data_root=root, **SETS, **options)

    quick = score(protocol="quick")
    said, full = capsys.readouterr().out, score()
    assert "estimated corrupted mIoU" in said and "the full protocol's mIoU lies between" in said
    assert quick["key"].startswith("cityscapes-c+protocol=quick") and full["key"] == "cityscapes-c"
    counts = {name: read_set(tmp_path / own["file"])["counts"] for name, own in full["sets"].items()}
    kept = [
        mean_iou(counts[name][photos].sum(0)) / mean_iou(counts["clean"][photos].sum(0))
        for name, photos in assign_sets(list(counts)[1:], 12).items()
    ]
    assert quick["mIoU"] == pytest.approx(np.mean(kept) * full["clean_mIoU"]) != full["mIoU"]
    low, high = quick["estimate"]["interval"]
    assert low < quick["mIoU"] < high and sum(own["images"] for own in quick["sets"].values()) == 12 + 12
    everything = score(protocol="quick", share=1.0)
    assert everything["mIoU"] == pytest.approx(full["mIoU"])
    for other in full, everything, score(protocol="quick", draw=1):
        with pytest.raises(InputError, match="quick estimate"):
            paired_interval(quick, other)
    with pytest.raises(InputError, match="Add --protocol quick"):
        score(draw=1)

    main(["report", str(tmp_path), "--out", str(tmp_path / "page.html")])
    assert "(partial, estimate) estimated corrupted mIoU" in (tmp_path / "page_tables/main.csv").read_text("utf-8")
    assert (tmp_path / "page.html").read_text("utf-8").count("Not comparable with section") == 4 * 3
    assert len(read_result(tmp_path)) == 4


def test_validation_gives_the_benchmarks_estimate(tmp_path):
    root = layouts.cityscapes(tmp_path / "data", dict(val=4), size=(32, 32))
    cfg, model = segmentors.config(), segmentors.trained()
    with DefaultScope.overwrite_default_scope("mmseg"):
        sets = ValidationSets(dict(cfg.test_dataloader.dataset, data_root=str(root)), protocol="quick")
    evaluator = Evaluator([ExactIoUMetric()])
    evaluator.dataset_meta = sets.metainfo
    for start in range(0, len(sets), 44):
        evaluator.process(model.val_step(pseudo_collate([sets[index] for index in range(start, start + 44)])))
    metrics = evaluator.evaluate(len(sets))
    entry = evaluate(cfg, model, tmp_path, "cityscapes-c", data_root=root, protocol="quick")
    assert (metrics["quick/estimated_mIoU"], metrics["mIoU"]) == pytest.approx((entry["mIoU"], entry["clean_mIoU"]))
    assert sorted(metrics) == sorted(metric_names(sets.parts(), sets.metainfo["classes"]))
