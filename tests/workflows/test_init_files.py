import json
import os
from pathlib import Path

import numpy as np
import pytest

from mmseg_tapadl.cli import main
from mmseg_tapadl.errors import InputError
from tests import exporters
from tests.exporters import write
from tests.layouts import save
from tests.workflows.inits import bands, first_label, init, names, rows, samples, view

pytestmark = pytest.mark.usefixtures("here")
NUMBERS = (1, 2, 10, 11, 12)


def pairs(data, image, mask):
    for number in NUMBERS:
        save(view(number), data / image.format(number))
        save(bands(0, 255), data / mask.format(number))
    return data


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("train/a{}.png", "train_labels/a{}_L.png"),
        ("images/{}.jpg", "masks/{}_mask.gif"),
        ("images/{}.jpg", "masks/m{}.pgm"),
        ("images/img_{}.jpg", "masks/truth_{}.png"),
        ("images/{}_training.tif", "masks/{}_manual1.gif"),
        ("a{}.png", "a{}_L.png"),
        ("{}.jpg", "{}.png"),
        ("{}_sat.jpg", "{}_mask.png"),
        ("img_{}.png", "mask_{}.png"),
        ("{}_img.png", "{}_lab.png"),
        ("{}_rgb.png", "{}.png"),
        ("case{}/image.png", "case{}/mask.png"),
        ("raw/{}.png", "ground_truth/{}.png"),
    ],
)
def test_masks_are_paired_by_any_constant_prefix_or_suffix(image, mask, data):
    infos = samples(init(pairs(data, image, mask)), "all").infos
    expected = {(str(data / image.format(number)), str(data / mask.format(number))) for number in NUMBERS}
    assert {(info["img_path"], info["seg_map_path"]) for info in infos} == expected


@pytest.mark.parametrize(
    ("image", "masks", "message"),
    [
        ("images/{}.jpg", ["masks/{}0.png"], "labels, is missing"),
        ("images/{}.jpg", ["masks/{}_L.png", "masks/{}_R.png"], "stand for the same image"),
        ("images/{}.gif", ["masks/{}.png"], r"no images.*images/1\.gif"),
        ("images/{}.png", ["traced/{}.png", "drawn/{}.png"], r"--labels.*traced/1\.png and 4 more"),
    ],
)
def test_masks_that_do_not_pair_in_one_way_are_refused(image, masks, message, data):
    for mask in masks:
        pairs(data, image, mask)
    with pytest.raises(InputError, match=message):
        init(data)


def test_folder_that_is_left_out_is_named(data, capsys):
    pairs(data, "train/images/{}.png", "train/mask/{}_mask.png")
    init(pairs(data, "train/images/{}.png", "train/traced/{}_traced.png"))
    assert "Left out 5 files: train/traced/10_traced.png and 4 more" in capsys.readouterr().out
    infos = samples(init(data, "--labels", data / "train/traced"), "all").infos
    assert ["traced" in info["seg_map_path"] for info in infos] == [True] * 5


def test_folder_that_cannot_be_read_stops_init(data, monkeypatch):
    exporters.labelme(data, rows("ab", split="day") + rows("cd", split="night", seed=5))
    scandir = os.scandir

    def guarded(path):
        if str(path).endswith("night"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    with pytest.raises(InputError, match=r"night cannot be read \(Permission denied\)"):
        init(data)


@pytest.mark.parametrize("writer", [exporters.cvat, exporters.coco, exporters.labelme, exporters.masks, exporters.voc])
def test_task_that_is_added_beside_the_first_is_seen(writer, data):
    writer(data / "task1", rows("abcde"))
    cfg = init(data)
    held = names(cfg, "val")
    writer(data / "task2", rows("abc", seed=10))
    assert (len(names(cfg, "train")), names(cfg, "val")) == (7, {f"task1/{name}" for name in held})


def test_added_task_with_another_list_of_classes_is_refused(data):
    exporters.masks(data / "task1", rows("abcde"), ["soil", "weed"])
    cfg = init(data)
    exporters.masks(data / "task2", rows("abc", seed=10), ["weed", "soil"])
    with pytest.raises(InputError, match="list their classes differently"):
        names(cfg, "train")


def test_what_the_commands_write_into_the_export_is_no_data(data):
    exporters.masks(data / "export", rows("abcde"))
    cfg = init(data)
    write(data / "out/predictions.json", {})
    save(bands(0, 1), data / "out/masks/a.png")
    assert len(names(cfg, "all")) == 5


def test_yolo_list_of_names_may_give_their_numbers(data):
    yolo(data)
    (data / "data.yaml").unlink()
    write(data / "Classes.txt", "1 pond\n0 kite")
    assert first_label(init(data))[0, 0] == "kite"


def yolo(data, line="1 0 0 0.5 0 0.5 1 0 1", settings="names: [kite, no]"):
    for number, name in enumerate("abcd"):
        save(view(number), data / f"images/{name}.jpg")
    for name in "abc":
        write(data / f"labels/{name}.txt", f"0 0 0 0.25 0 0.25 0.5 0 0.5\r\n{line}\r\n\r\n")
    write(data / "data.yaml", settings)
    return data


def test_yolo_polygons(data):
    write(data / "held.txt", "./images/b.jpg\n")
    cfg = init(yolo(data, settings="train: images\nval: held.txt\nnames:\n  0: kite\n  1: no\n"))
    expected = np.full((48, 64), "background", object)
    expected[:, :32], expected[:24, :16] = "no", "kite"
    assert np.array_equal(first_label(cfg), expected)
    assert (names(cfg, "val"), names(cfg, "train")) == ({"b.jpg"}, {"a.jpg", "c.jpg", "d.jpg"})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 0.5 0.5 0.2 0.2", "box of no without an outline"),
        ("1 10 10 30 10 30 30", r"Line 2 of .*a\.txt must be a YOLO polygon.* 3 files"),
        ("kite 0 0 1 0 1 1", "Line 2"),
        ("2 0 0 1 0 1 1", "unknown class 'class 2'"),
    ],
)
def test_bad_yolo_line_is_named(line, message, data):
    with pytest.raises(InputError, match=message):
        init(yolo(data, line))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("annotations.xml", "<annotations><version>1.1</version></annotations>", "CVAT XML.*Segmentation mask"),
        ("ds/ann/a.jpg.json", dict(size={}, objects=[dict(classTitle="car")]), "Supervisely.*COCO"),
        (
            "annotations/panoptic_train.json",
            dict(images=[], categories=[], annotations=[dict(image_id=1, segments_info=[])]),
            "panoptic COCO.*COCO instances",
        ),
    ],
)
def test_export_that_is_not_read_is_named(file, content, message, data):
    save(view(0), data / "ds/img/a.jpg")
    write(data / file, content)
    with pytest.raises(InputError, match=message):
        init(data)


def test_json_in_another_encoding_is_to_be_converted(data):
    path = exporters.labelme(data, rows("ab"), ["风筝", "池塘"]) / "a.json"
    path.write_bytes(json.dumps(json.loads(path.read_text()), ensure_ascii=False).encode("gbk"))
    with pytest.raises(SystemExit, match=r"a\.json is not in UTF-8.*Convert it to UTF-8"):
        main(["init", str(data), "--out", "my.py"])
    assert not Path("my.py").exists()
