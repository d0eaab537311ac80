import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import dist
from mmengine.config import Config
from mmseg.registry import DATASETS

from mmseg_tapadl.datasets.check import check_training_data
from mmseg_tapadl.datasets.configure import dataset_to_score
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.stock import checked
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.metric import ExactIoUMetric
from tests import layouts
from tests.datasets import own

pytestmark = pytest.mark.usefixtures("mmseg_scope")
either_kind = pytest.mark.parametrize("kind", own.KINDS)


def named(root, names, split="val"):
    for name in names:
        layouts.save(np.zeros((1, 5, 3), np.uint8), root / f"images/{split}/{name}.jpg")
        layouts.save(np.arange(5, dtype=np.uint8)[None], root / f"annotations/{split}/{name}.png")
    return root


def names_of(config):
    return [info["name"] for info in Samples(config).infos]


@either_kind
def test_litter_is_skipped_and_accents_match_in_either_form(tmp_path, kind):
    composed, decomposed = (unicodedata.normalize(form, "Zürich/café") for form in ("NFC", "NFD"))
    named(tmp_path, ["a"])
    for name in (f"{decomposed}.jpg", "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg", ".ipynb_checkpoints/a-checkpoint.jpg"):
        layouts.save(np.zeros((1, 2, 3), np.uint8), tmp_path / "images/val" / name)
    layouts.save(np.array([[3, 1]], np.uint8), tmp_path / f"annotations/val/{composed}.png")
    assert own.labels(own.dataset(tmp_path, kind)) == [[3, 1], [0, 1, 2, 3, 4]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_of_names_as_windows_saves_it(tmp_path, encoding):
    named(tmp_path, ["a", "b", unicodedata.normalize("NFD", "é")])
    (tmp_path / "val.txt").write_bytes("a\r\n\r\né \r\n\r\n".encode(encoding))
    config = own.dataset(tmp_path, "BaseSegDataset", ann_file="val.txt")
    assert len(own.labels(config)) == 2 and names_of(config)[0] == "a.jpg"
    (tmp_path / "val.txt").write_text("a\nb\na\n")
    with pytest.raises(InputError, match=r"a\.jpg would count twice"):
        Samples(config)


@either_kind
def test_lost_labels_are_counted(tmp_path, kind):
    named(tmp_path, "abc")
    for name in "ac":
        (tmp_path / f"annotations/val/{name}.png").unlink()
    with pytest.raises(InputError, match=r"a\.png.* is missing.* 2 files have such a fault"):
        Samples(own.dataset(tmp_path, kind))


def test_a_stock_suffix_that_matches_nothing_or_not_all_stops_training(tmp_path):
    named(named(tmp_path, "ab", "train"), "c")
    with pytest.raises(InputError, match=r"No image matches .*images/train/\*\*/\*\.png"):
        check_training_data(own.training(tmp_path, "BaseSegDataset", img_suffix=".png"))
    (tmp_path / "images/train/b.jpg").rename(tmp_path / "images/train/b.JPG")
    with pytest.raises(InputError, match=r"b\.JPG has a label, but not the suffix \.jpg"):
        check_training_data(own.training(tmp_path, "BaseSegDataset"))


def test_a_stock_data_set_keeps_its_class_and_indices(tmp_path):
    built = DATASETS.build(checked(own.dataset(named(tmp_path, "abc"), "BaseSegDataset", indices=[2])))
    assert (type(built).__name__, len(built), built.get_data_info(0)["name"]) == ("BaseSegDataset", 1, "c.jpg")


@either_kind
def test_joined_roots_count_each_photo_once(tmp_path, kind):
    first, second = (own.dataset(named(tmp_path / root, "a"), kind) for root in "AB")
    cfg = Config(dict(test_dataloader=dict(dataset=dict(type="ConcatDataset", datasets=[first, second]))))
    samples = Samples(dataset_to_score(cfg, tmp_path / "A"))
    assert [(Path(info["img_path"]).parts[-4], info["name"]) for info in samples.infos] == [
        ("A", "1/a.jpg"),
        ("B", "2/a.jpg"),
    ]
    with pytest.raises(InputError, match="--data-root cannot apply"):
        dataset_to_score(cfg, tmp_path / "B")

    (tmp_path / "link").symlink_to(tmp_path / "A")
    again = own.dataset(tmp_path / "link", kind)
    twice = dict(type="ConcatDataset", datasets=[first, again])
    with pytest.raises(InputError, match="would count twice"):
        Samples(twice)
    with pytest.raises(InputError, match="would count twice"):
        check_training_data(Config(dict(train_dataloader=dict(dataset=twice))))
    twice["datasets"][1] = dict(type="RepeatDataset", times=2, dataset=again)
    assert check_training_data(Config(dict(train_dataloader=dict(dataset=twice)))).classes


@either_kind
@pytest.mark.parametrize(
    "rule, expected",
    [
        ("subfolders", dict(day=[0, 1], night=[2], other=[3])),
        (["night", "day"], dict(day=[0, 1], night=[2], other=[3])),
        (dict(rain="*_wet.*", dry="*"), dict(dry=[0, 3], rain=[1, 2])),
        (dict(town=["ulm", "z.jpg"]), dict(town=[0, 3], other=[1, 2])),
    ],
)
def test_conditions_by_folder_or_pattern(tmp_path, kind, rule, expected):
    named(tmp_path, ["day/ulm/a", "day/x_wet", "night/b_wet", "z"])
    assert Samples(own.dataset(tmp_path, kind, conditions=rule)).conditions == expected


@pytest.mark.parametrize(
    "rule, message",
    [
        (["nihgt"], "No image .* condition nihgt"),
        ("subfolders", "in no subfolders"),
        ({"a/b": "*"}, "without a slash"),
        (dict(day="*", night=dict(split="night")), "conditions.day"),
        (3, "must be"),
    ],
)
def test_conditions_without_a_meaning_are_refused(tmp_path, rule, message):
    with pytest.raises(InputError, match=message):
        Samples(own.dataset(named(tmp_path, "a"), conditions=rule))


def test_another_split_need_not_have_the_conditions(tmp_path):
    assert Samples(own.dataset(named(tmp_path, "a", "dusk"), split="dusk", conditions=["day"])).conditions == {}


def test_a_root_named_like_a_layouts_folder_does_not_take_a_neighbours_data(tmp_path):
    named(tmp_path / "own", "a")
    (tmp_path / "images_new").mkdir()
    with pytest.raises(InputError, match="holds no such folder"):
        Samples(own.dataset(tmp_path / "images_new"))
    assert names_of(own.dataset(tmp_path / "own/images")) == ["a.jpg"]


def test_conditions_in_other_splits_and_roots(tmp_path):
    named(named(tmp_path / "own", "ab"), "a", "rain")
    named(tmp_path / "dark", "a", "")
    rule = dict(day=dict(split="val"), rain=dict(split="rain"), night=dict(data_root=str(tmp_path / "dark"), split=""))
    config = own.dataset(tmp_path / "own", conditions=rule)
    assert names_of(config) == ["day/a.jpg", "day/b.jpg", "rain/a.jpg", "night/a.jpg"]
    shutil.rmtree(tmp_path / "dark/annotations")
    with pytest.raises(InputError, match=r"dark/annotations/a\.png, the label of"):
        Samples(config)


@either_kind
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_validation_scores_each_condition_and_class(tmp_path, monkeypatch, kind, ranks):
    """The model is right by day, and sees only road at night."""
    named(named(tmp_path, ["day/a", "day/b", "night/c"]), "a", "train")
    cfg = own.training(tmp_path, kind, conditions=["day", "night"])
    built, totals = DATASETS.build(checked(cfg.val_dataloader.dataset)), []
    monkeypatch.setattr("mmseg_tapadl.evaluation.metric.on_every_rank", lambda own: totals.append(own()) or totals)
    for rank in range(ranks):
        monkeypatch.setattr(dist, "get_dist_info", lambda rank=rank: (rank, ranks))
        metric = ExactIoUMetric()
        metric.dataset_meta = built.metainfo
        for position in range(rank, -(-3 // ranks) * ranks, ranks):
            sample = built[position % 3]["data_samples"].to_dict()
            label = sample["gt_sem_seg"]["data"]
            prediction = label if position % 3 < 2 else torch.zeros_like(label)
            metric.process(None, [dict(sample, pred_sem_seg=dict(data=prediction))])
        scores = metric.evaluate(3)
    expected = {"day/mIoU": 100, "night/mIoU": 4, "mean_mIoU": 52, "worst_mIoU": 4, "IoU/road": 300 / 7}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert next(iter(scores)) == "mIoU"  # which `save_best="auto"` takes
    assert set(scores) == set(check_training_data(cfg).metrics)


def test_validation_scores_a_joined_set_without_conditions_as_other(tmp_path):
    cfg = own.training(named(named(tmp_path / "old", ["a"]), "a", "train"), own.KINDS[0])
    new = own.training(named(tmp_path / "new", ["night/b"]), own.KINDS[0], conditions=["night"])
    joined = [cfg.val_dataloader.dataset, new.val_dataloader.dataset]
    cfg.val_dataloader.dataset = dict(type="ConcatDataset", datasets=joined)
    built, metric = DATASETS.build(checked(cfg.val_dataloader.dataset)), ExactIoUMetric()
    metric.dataset_meta = built.metainfo
    for index in 0, 1:  # right at night, and only road elsewhere
        sample = built[index]["data_samples"].to_dict()
        metric.process(None, [dict(sample, pred_sem_seg=dict(data=index * sample["gt_sem_seg"]["data"]))])
    scores = metric.evaluate(2)
    expected = {"other/mIoU": 4, "night/mIoU": 100, "mean_mIoU": 52, "worst_mIoU": 4}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert set(scores) == set(check_training_data(cfg).metrics)
