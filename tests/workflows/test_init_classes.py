import numpy as np
import pytest
from mmengine.config import Config

from mmseg_tapadl.datasets.annotations.legends import voc_colour
from mmseg_tapadl.datasets.check import check_training_data
from mmseg_tapadl.errors import InputError
from tests import exporters
from tests.layouts import save
from tests.workflows.inits import bands, first_label, init, rows, samples

pytestmark = pytest.mark.usefixtures("here")
RED, GREEN = (200, 0, 0), (0, 99, 0)


def named(data, values, lines, *flags):
    """The class that each of the masks' values gets."""
    cfg = init(exporters.masks(data, rows("abc", bands(*values)), lines), *flags)
    check_training_data(cfg)
    return first_label(cfg)[0, -(-64 * np.arange(len(values)) // len(values))].tolist()


@pytest.mark.parametrize(
    ("values", "lines", "flags", "expected"),
    [
        ([0, 1, 2, 255], ["__ignore__", "_background_", "kite", "pond"], [], ["background", "kite", "pond", None]),
        ([0, 1, 2], ["2 car", "1 road", "0 sky"], [], ["sky", "road", "car"]),
        (
            [0, 1, 7],
            ["# made by me", "id,name", "7,traffic light", "1,road"],
            [],
            ["background", "road", "traffic light"],
        ),
        ([0, 1, 2], ["car: 2", "void: 0", "road: 1"], [], [None, "road", "car"]),
        ([0, 1, 2], None, ["--classes", "2=car", "0=sky", "1=road"], ["sky", "road", "car"]),
        ([0, 1], ["grade 2", "grade 1"], [], ["grade 2", "grade 1"]),
        ([0, 1], ["#mine", "classes:", "bg", "weed"], [], ["bg", "weed"]),
        ([0, 1, 2], ["sep=;", "Klasse;Wert", "car;2", "road;1", "sky;0"], [], ["sky", "road", "car"]),
        ([0, 1], ["1-road", "0-sky"], [], ["sky", "road"]),
        ([0, 1], ["road (1)", "sky (0) # or cloud"], [], ["sky", "road"]),
        ([0, 1], ["{1: 'road', 0: 'sky'}"], [], ["sky", "road"]),
        ([0, 1], ["1,road,200,0,0", "0,sky,0,99,0"], [], ["sky", "road"]),
        ([0, 1], ["sky:0,99,0::", "road:200,0,0::"], [], ["sky", "road"]),
        ([RED, GREEN], ["lawn #006300", "roof #c80000"], [], ["roof", "lawn"]),
        ([0, 1, 2], ["road", "sky", "level 0"], [], ["road", "sky", "level 0"]),
        ([0, 1], ["My classes", "sky", "road"], ["--first-value", "-1"], ["sky", "road"]),
        ([0, 1, 2], ["field", "lake", "quarry", "pit"], [], ["field", "lake", "quarry"]),
        ([0, 1], ['1,"car, parked"', '0,the "big" sky'], [], ['the "big" sky', "car, parked"]),
        ([0, 1], None, ["--classes", "#top", '"x"'], ["#top", '"x"']),
        ([0, 1], ["soil, weed"], [], ["soil", "weed"]),
        ([0, 1, 2], ["field", "lake", "quarry"], ["--ignore", "0", "--first-value", "1"], [None, "field", "lake"]),
        ([0, 1, 2], ["field", "lake"], ["--first-value", "1"], ["background", "field", "lake"]),
        ([1, 2], ["field", "lake", "quarry"], ["--first-value", "0"], ["lake", "quarry"]),
        ([1, 3], ["field", "lake", "quarry"], [], ["field", "quarry"]),
        ([1, 2], ["background", "lake", "quarry"], [], ["lake", "quarry"]),
        ([RED, GREEN], ["0 99 0 lawn", "200 0 0 roof"], [], ["roof", "lawn"]),
        ([voc_colour(n) for n in (0, 2, 255)], ["_background_", "kite", "pond"], [], ["background", "pond", None]),
    ],
)
def test_each_name_lands_on_its_value(values, lines, flags, expected, data):
    assert named(data, values, lines, *flags) == expected


@pytest.mark.parametrize(("values", "flags"), [([0, 1, 2], ["--ignore", "0"]), ([1, 2], [])])
def test_two_readings_of_a_list_are_shown(values, flags, data):
    with pytest.raises(InputError, match=r"--first-value 0: 0 = field, 1 = lake.*\n.*--first-value 1: 1 = field"):
        named(data, values, ["field", "lake", "quarry"], *flags)


@pytest.mark.parametrize(
    ("values", "lines", "reading"),
    [
        ([0, 1], ["name", "sky", "road"], "--first-value -1: 0 = sky, 1 = road"),
        ([0, 0, 1], ["field", "lake", "quarry"], "--first-value 1: 0 = background, 1 = field"),
        ([0, 255], ["crack", "background"], "--classes 0=background 255=crack: "),
    ],
)
def test_first_name_need_not_be_that_of_zero(values, lines, reading, data):
    with pytest.raises(InputError, match=reading):
        named(data, values, lines)


def test_label_map_whose_lines_may_count_from_one_is_refused(data):
    exporters.write(data / "labelmap.txt", "field:9,0,0::\nlake:0,9,0::\nquarry:0,0,9::")
    for flags, message in (([], "more than one way"), (["--first-value", "1"], "background:0,0,0::")):
        with pytest.raises(InputError, match=message):
            named(data, [1, 2], None, *flags)
    assert named(data, [1, 2], None, "--first-value", "0") == ["lake", "quarry"]


def test_labels_without_any_class_of_the_published_set_are_refused(data):
    for split, name, image, label in rows("ab", split="train") + rows("c", split="val", seed=9):
        save(image, data / f"leftImg8bit/{split}/farm/{name}_leftImg8bit.png")
        save(label, data / f"gtFine/{split}/farm/{name}_gtFine_labelIds.png")
    with pytest.raises(InputError, match="hold none of that set's classes"):
        init(data)


@pytest.mark.parametrize("lines", [["zone 3", "lane 1"], ["2 euro", "1 euro"]])
def test_numbers_that_may_be_part_of_the_names_are_refused(lines, data):
    with pytest.raises(InputError, match="part of the name"):
        named(data, [0, 1], lines)
    assert named(data, [0, 1], None, "--classes", f"0={lines[0]}", f"1={lines[1]}") == lines


def test_vocs_own_colours_in_rgb_files(data):
    mask = bands(*map(voc_colour, (0, 15, 255)))
    exporters.masks(data, rows(["2007_000032", "2007_000033"], mask), None, "JPEGImages", "SegmentationClass")
    assert first_label(init(data))[0, [0, 30, 60]].tolist() == ["background", "person", None]


@pytest.mark.parametrize("flags", [[], ["--format", "masks"]])
def test_own_images_in_a_published_sets_folders(flags, data):
    frames = rows("abc", split="train") + rows("d", split="val", seed=10) + rows("e", split="test", seed=20)
    cfg = init(exporters.masks(data, frames, ["soil", "weed"], "{}", "{}annot"), *flags)
    assert (cfg.classes, [info["name"] for info in samples(cfg, "val").infos]) == (["soil", "weed"], ["d.png"])


@pytest.mark.parametrize("writer", [exporters.labelme, exporters.coco, exporters.cvat])
def test_large_unlabelled_areas_are_background_and_thin_gaps_are_ignored(writer, data, tmp_path):
    label = bands(0, 1)
    label[:, 31:33] = 255
    cfg = init(writer(data, rows("abc", label), ["wall", "hedge"]))
    assert (cfg.classes, first_label(cfg)[0, 32]) == (["wall", "hedge"], None)
    label[:9] = 255
    found = first_label(init(writer(tmp_path / "sky", rows("abc", label), ["wall", "hedge"])))
    assert (set(found[:9].ravel()), found[30, 30:34].tolist()) == ({"background"}, ["wall", None, None, "hedge"])


def test_any_name_of_a_class_or_condition_survives_in_a_stored_config(data):
    odd = ["type", "driver's seat", "_delete_"]
    files = [f"{folder}/{split}" for folder in odd for split in "ab"]
    exporters.coco(data, rows(files, bands(0, 1, 2, 3, 4)), [*odd, "road", "car"])
    conditions = ["--conditions", "type=type/*", "driver's seat=d*", "_delete_=_*"]
    init(data, "--ignore", *odd, *conditions).dump("stored.py")
    stored = Config.fromfile("stored.py")
    assert first_label(stored)[0, [0, 20, 30, 45, 60]].tolist() == [None, None, None, "road", "car"]
    assert set(samples(stored, "val").conditions) == set(odd)
