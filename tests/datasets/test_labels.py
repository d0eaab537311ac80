import numpy as np
import pytest
from mmseg.registry import DATASETS
from PIL import Image

from mmseg_tapadl.cli import main
from mmseg_tapadl.datasets import check, read_label, set_data_root, survey
from mmseg_tapadl.datasets.check import check_training_data
from mmseg_tapadl.datasets.labels import Colours, class_table
from mmseg_tapadl.datasets.stock import checked
from mmseg_tapadl.errors import InputError
from tests import layouts
from tests.datasets import own

pytestmark = pytest.mark.usefixtures("mmseg_scope")
either_kind = pytest.mark.parametrize("kind", own.KINDS)
BLACK, GREY, WHITE, RED, GREEN = [0] * 3, [128] * 3, [255] * 3, [200, 0, 0], [0, 200, 0]


@either_kind
def test_masks_of_0_and_255_stop_until_the_config_says_what_255_is(tmp_path, kind):
    config = own.dataset(own.write(tmp_path, [[0, 255], [0, 0]]), kind, classes=["road", "crack"])
    with pytest.raises(InputError, match=r"0\.png holds only 0 and 255.*label_values=\[0, 255\]"):
        own.labels(config)
    assert own.labels(dict(config, label_values=[0, 255])) == [[0, 1], [0, 0]]
    assert own.labels(dict(config, label_values=[0, 1])) == [[0, 255], [0, 0]]


def test_check_data_stops_at_such_masks_without_a_config(tmp_path):
    with pytest.raises(SystemExit, match="label_values"):
        main(["check-data", str(own.write(tmp_path, [[0, 255]])), "--workers", "0"])


def test_masks_from_two_tools_stop_but_ignored_pixels_beside_both_classes_do_not(tmp_path):
    config = own.dataset(own.write(tmp_path, [[0, 1], [0, 255]]), classes=["road", "crack"])
    with pytest.raises(InputError, match=r"1\.png holds only 0 and 255"):
        own.labels(config)
    own.write(tmp_path, [[255, 1]])
    assert own.labels(config) == [[255, 1], [0, 255]]


def test_an_optimised_binary_mask_reads_like_the_others(tmp_path):
    own.write(tmp_path, [[0, 255], [1, 0], [0, 0]], palettes=[None, [WHITE, BLACK], None])
    Image.fromarray(np.array([[False, True]])).save(tmp_path / "annotations/val/2.png")
    assert own.labels(own.dataset(tmp_path, classes=["a", "b"], label_values=[0, 255])) == [[0, 1]] * 3


@pytest.mark.parametrize("values", [[0, 128, 255], [0, 1000, 65535]])
def test_label_values_name_any_grey_levels(tmp_path, values):
    config = own.dataset(own.write(tmp_path, [values]), classes=["a", "b", "c"])
    with pytest.raises(InputError, match=f"holds the label value {values[1]}.*0 to 2, 255.*label_values"):
        own.labels(config)
    assert own.labels(dict(config, label_values=values)) == [[0, 1, 2]]
    with pytest.raises(InputError, match="must list 3 different values"):
        own.labels(dict(config, label_values=[0, 0, 1]))


@either_kind
@pytest.mark.parametrize(
    "stored, palettes, expected",
    [
        ([[0, 1, 2], [0, 2, 2]], [[BLACK, GREY, WHITE]] * 2, [[0, 1, 2], [0, 2, 2]]),
        ([[0, 2, 2], [0, 0, 0]], [[BLACK, GREY, WHITE]] * 2, [[0, 2, 2], [0, 0, 0]]),
        ([[0, 1, 2], [0, 0, 0]], [[BLACK, GREY, WHITE]] * 2, [[0, 1, 2], [0, 0, 0]]),
        ([[0, 1, 2], [0, 1, 1]], [[BLACK, RED, GREEN], None], [[0, 1, 2], [0, 1, 1]]),
        ([[0, 1, 1], [0, 1, 1]], [[[2] * 3, WHITE], [BLACK, WHITE]], [[2, 255, 255], [0, 255, 255]]),
    ],
    ids=["one lacks grey", "all lack grey", "one is black", "some have no palette", "optimised greys"],
)
def test_palettes_are_read_alike_in_every_file(tmp_path, kind, stored, palettes, expected):
    own.write(tmp_path, stored, palettes=palettes)
    assert own.labels(own.dataset(tmp_path, kind, classes=["a", "b", "c"])) == expected


def test_a_black_and_white_palette_is_two_classes(tmp_path):
    own.write(tmp_path, [[0, 1]], palettes=[[BLACK, WHITE]])
    assert own.labels(own.dataset(tmp_path, classes=["a", "b"])) == [[0, 1]]
    own.write(tmp_path, [[0, 1, 255]], palettes=[[BLACK, *[WHITE] * 255]])
    assert own.labels(own.dataset(tmp_path, classes=["a", "b"])) == [[0, 1, 255]]


@pytest.mark.parametrize("sample", [100, 1])
def test_a_colour_label_that_an_optimiser_renumbered_is_refused(tmp_path, monkeypatch, sample):
    monkeypatch.setattr(survey, "_SAMPLE", sample)
    own.write(tmp_path, [[0, 1, 1], [0, 1, 2], [0, 1, 2]], palettes=[[BLACK, GREEN], *[[BLACK, RED, GREEN]] * 2])
    with pytest.raises(InputError, match=r"0\.png shows index 1 as \(0, 200, 0\)"):
        own.labels(own.dataset(tmp_path))
    assert own.labels(own.dataset(tmp_path, label_palette="indices"))[0] == [0, 1, 1]


def test_renumbered_labels_that_agree_are_found_by_another_split_or_the_configs_colours(tmp_path):
    config = own.dataset(own.write(tmp_path, [[0, 1, 2]], palettes=[[BLACK, GREEN, RED]]), classes=["a", "b", "c"])
    with pytest.raises(InputError, match=r"val/0\.png shows index 1"):
        own.labels(dict(config, metainfo=dict(classes=["a", "b", "c"], palette=[BLACK, RED, GREEN])))
    own.write(tmp_path, [[0, 1, 2]] * 2, "train", [[BLACK, RED, GREEN]] * 2)
    with pytest.raises(InputError, match=r"val/0\.png shows index 1"):
        own.labels(config)


@pytest.mark.parametrize("name, options", [("a.webp", dict(quality=100)), ("a.tif", dict(compression="jpeg"))])
def test_lossy_labels_are_refused_and_lossless_ones_read(tmp_path, name, options):
    label = layouts.scene("a")[1].astype(np.uint8)
    Image.fromarray(label).save(tmp_path / name, **options)
    with pytest.raises(InputError, match=f"{name} is a lossy"):
        read_label(tmp_path / name, class_table(6))
    Image.fromarray(label).save(tmp_path / name, lossless=True)
    assert np.array_equal(read_label(tmp_path / name, class_table(6)), label)


def test_a_mask_in_the_alpha_channel_is_not_read_as_one_class(tmp_path):
    path = layouts.save(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8), tmp_path / "a.png")
    with pytest.raises(InputError, match="alpha channel"):
        read_label(path, class_table(2))


def test_colours_are_read_by_their_table(tmp_path):
    source = Colours({tuple(RED): 1, tuple(BLACK): 255})
    path = layouts.save_palette(np.array([[0, 1]]), [RED, BLACK], tmp_path / "a.png")
    assert read_label(path, class_table(2), source).tolist() == [[1, 255]]
    with pytest.raises(InputError, match=r"a\.png holds the colour \(0, 200, 0\)"):
        source.values(layouts.save(np.array([[RED, GREEN]], np.uint8), path))


@either_kind
@pytest.mark.parametrize(
    "settings, stored, expected",
    [
        (dict(ignore_index=0), [0, 1, 4], [255, 1, 4]),
        (dict(ignore_index=11), [0, 11, 255], [0, 255, 255]),
        (dict(ignore_index=5, reduce_zero_label=True), [0, 1, 6], [255, 0, 255]),
    ],
)
def test_ignore_index_is_the_same_in_training_and_scoring(tmp_path, kind, settings, stored, expected):
    assert own.labels(own.dataset(own.write(tmp_path, [stored]), kind, **settings)) == [expected]


def test_the_head_and_the_metric_follow_the_ignored_value_to_255(tmp_path):
    cfg = own.training(tmp_path, ignore_index=11)
    cfg.model = dict(data_preprocessor=dict(seg_pad_val=11), auxiliary_head=[dict(ignore_index=11, num_classes=11)])
    cfg.val_evaluator = dict(type="IoUMetric", ignore_index=11)
    set_data_root(cfg, None)
    assert cfg.model.auxiliary_head == [dict(ignore_index=255, num_classes=11)]
    assert (cfg.model.data_preprocessor.seg_pad_val, cfg.val_evaluator.ignore_index) == (255, 255)
    assert cfg.train_dataloader.dataset.ignore_index == 11


def test_a_label_loader_of_the_users_own_keeps_its_ignored_value(tmp_path):
    cfg = own.training(tmp_path, "BaseSegDataset", ignore_index=0, pipeline=[dict(type="LoadMyLabels")])
    cfg.val_evaluator = dict(type="IoUMetric", ignore_index=0)
    set_data_root(cfg, None)
    assert cfg.val_evaluator.ignore_index == 0


def test_validation_sets_take_a_stock_data_set(tmp_path):
    stock = own.dataset(own.write(tmp_path, [[0, 1]]), "BaseSegDataset")
    built = DATASETS.build(checked(dict(type="ValidationSets", dataset=stock)))
    assert built[0]["data_samples"].gt_sem_seg.data.flatten().tolist() == [0, 1]


@either_kind
def test_a_class_in_no_training_label_stops_training_unless_listed(tmp_path, kind):
    own.write(own.write(tmp_path, [[0, 1], [2, 4]], "train"), [[0, 1]])
    with pytest.raises(InputError, match=r"pixel of sky.*absent_classes=\['sky'\]"):
        check_training_data(own.training(tmp_path, kind))
    with pytest.raises(InputError, match="absent_classes='skye' is unknown"):
        check_training_data(own.training(tmp_path, kind, absent_classes=["skye"]))
    for excuse in (dict(absent_classes=["sky"]), dict(ignore_index=3)):
        assert check_training_data(own.training(tmp_path, kind, **excuse)).classes == list(layouts.CLASSES)


def test_that_check_stops_reading_once_it_has_seen_each_class(tmp_path, monkeypatch):
    own.write(own.write(tmp_path, [[0, 1, 2, 3, 4]] * 20, "train"), [[0, 1]])
    read, real = [], check.load_label
    monkeypatch.setattr(check, "load_label", lambda *args: read.append(args) or real(*args))
    check_training_data(own.training(tmp_path))
    assert len(read) == 1
