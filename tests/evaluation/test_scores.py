"""The arithmetic, against the official scripts and against cases worked by hand."""

import copy

import numpy as np
import pytest
from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as official
from cityscapesscripts.helpers.labels import labels, trainId2label

from mmseg_tapadl.benchmarks.confidence import calibration_error, confidence_bins
from mmseg_tapadl.benchmarks.intervals import resampled_sums
from mmseg_tapadl.benchmarks.result import Score
from mmseg_tapadl.benchmarks.segmentation.corrupted import degradation
from mmseg_tapadl.corruptions import protocol_mean
from mmseg_tapadl.datasets import read_photo
from mmseg_tapadl.datasets.cityscapes import LABEL_ID_TO_CLASS
from mmseg_tapadl.evaluation import evaluate
from mmseg_tapadl.evaluation.published import PUBLISHED
from tests import layouts, segmentors


def test_miou_equals_that_of_cityscapesscripts(tmp_path, monkeypatch):
    """Every label id occurs but motorcycle and bicycle. Only motorcycle is predicted, so it counts and bicycle not."""
    rng = np.random.default_rng(0)
    root = layouts.cityscapes(tmp_path / "data", dict(val=3))
    truths, photos, predictions = sorted(root.rglob("*_labelIds.png")), sorted(root.rglob("*8bit.png")), []
    for label, photo in zip(truths, photos, strict=True):
        layouts.save(rng.integers(0, 32, layouts.SIZE, np.uint8), label)
        layouts.save(rng.integers(0, 18, (*layouts.SIZE, 3), np.uint8), photo)
        ids = np.array([trainId2label[n].id for n in range(19)], np.uint8)[read_photo(photo)[..., 0]]
        predictions.append(layouts.save(ids, tmp_path / photo.name))
    ours = evaluate(segmentors.config(), segmentors.BlueChannel(), tmp_path, data_root=root)

    monkeypatch.setattr(np, "in1d", lambda a, b, **kwargs: np.isin(a, b, **kwargs).ravel(), raising=False)
    settings = copy.copy(official.args)
    settings.quiet, settings.evalInstLevelScore, settings.exportFile = True, False, str(tmp_path / "official.json")
    theirs = official.evaluateImgLists(list(map(str, predictions)), list(map(str, truths)), settings)
    assert ours["mIoU"] == pytest.approx(100 * theirs["averageScoreClasses"], abs=1e-10)
    assert ours["IoU"]["motorcycle"] == 0 and ours["IoU"]["bicycle"] is None
    assert ours["ECE"] is None


def test_the_label_ids_are_the_official_ones():
    assert {label.id: label.trainId for label in labels if label.id >= 0} == LABEL_ID_TO_CLASS


def test_published_rows_summarise_to_their_means():
    rows = [row for row in PUBLISHED["cityscapes-c", "cityscapes", "val", "paper"] if "corruptions" in row]
    means = [protocol_mean(row["corruptions"]) for row in rows]
    assert [round(float(mean), 1) for mean in means] == [row["mIoU"] for row in rows] == [39.4, 65.8]


def test_each_corruption_weighs_the_same():
    assert protocol_mean({"noise/1": 10, "noise/2": 20, "noise/3": 30, "fog/1": 60}) == 40


def test_calibration_error_by_hand():
    confidence, right = np.array([1.0, 1.0, 0.5, 0.5, 0.1]), np.array([True, False, True, True, False])
    assert calibration_error(confidence_bins(confidence, right)) == pytest.approx(100 * (1 + 1 + 0.1) / 5)


def test_degradation_by_hand():
    ratios = degradation(np.array([80.0]), dict(fog=np.array([70.0])), dict(clean_mIoU=[70], fog=[40]))
    assert ratios["CD"]["fog"] == pytest.approx(100 * 30 / 60)
    assert ratios["rCD"]["fog"] == pytest.approx(100 * 10 / 30)


def test_the_interval_of_a_mean_is_about_two_standard_errors():
    values = np.random.default_rng(0).normal(50, 10, 400)
    score = Score(resampled_sums(values) / 400)
    assert score.value == pytest.approx(values.mean())
    margin = 1.96 * values.std() / 20
    assert score.interval == pytest.approx([values.mean() - margin, values.mean() + margin], abs=0.12)


def test_resamples_never_change():
    """Stored results are paired with new ones through them."""
    assert resampled_sums(np.eye(5))[:2].tolist() == [[1] * 5, [1, 0, 0, 3, 1]]
