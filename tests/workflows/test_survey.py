"""`survey`, and the way of its picked frames back into a config."""

import csv
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as run_lengths
from torch import nn

import mmseg_tapadl as mt
from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets.configure import leaves
from mmseg_tapadl.datasets.labels import load_label
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.video import Video
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.workflows.survey import agreement
from mmseg_tapadl.workflows.survey.run import survey
from tests import exporters, layouts, segmentors
from tests.test_distillation import film, texture
from tests.workflows import inits

pytestmark = pytest.mark.usefixtures("here")
CLASSES = ["background", "=green", "blue"]


class Brightest(nn.Module):
    """A pixel's class is its brightest channel. Below `floor` it sees only background."""

    def __init__(self, floor=0.0, order=(0, 1, 2)):
        super().__init__()
        self.register_buffer("floor", torch.tensor(floor))
        self.order, self.calls = list(order), 0

    def forward(self, x):
        self.calls += 1
        blind = (x.amax(1, keepdim=True) < self.floor) * torch.tensor([1.0, 0, 0])[:, None, None]
        return 10 * (x + blind)[:, self.order]


def pair():
    teacher = mt.Predictor(Brightest(order=(2, 0, 1)), ["blue", "background", "=green"], output="logits")
    return mt.Predictor(Brightest(0.3), CLASSES, output="logits"), teacher


def frames(out="out"):
    return list(csv.DictReader(Path(out, "frames.csv").read_text("utf-8-sig").splitlines()))


def stills(count, dark=()):
    for number in range(count):
        layouts.save(texture(number) // (4 if number in dark else 1), Path(f"in/{number:02}.png"))


def test_each_frame_has_its_agreement_and_the_page_shows_the_worst_first():
    stills(4, dark=[2])
    film(Path("in/<b>v.mp4"), [texture(9) // divisor for divisor in (1, 1, 5, 1, 1)])
    said = survey(*pair(), ["in"], Path("out"), every=2)
    rows = frames()
    assert [(row["file"], row["frame"], row["seconds"]) for row in rows] == [
        ("00.png", "", ""),
        ("02.png", "", ""),
        *(("<b>v.mp4", str(number), str(number / 10)) for number in (0, 2, 4)),
    ]
    images = [np.asarray(Image.open(f"in/0{n}.png")) for n in (0, 2)] + list(Video(Path("in/<b>v.mp4")))[::2]
    model, teacher = pair()
    expected = [100 * (model.segment(image) == np.array([2, 0, 1])[teacher.segment(image)]).mean() for image in images]
    assert [float(row["pixels that agree"]) for row in rows] == pytest.approx(expected, abs=0.001)
    assert f" {np.mean(expected):.1f} " in said
    page = Path("out/survey.html").read_text("utf-8")
    assert "<b>v" not in page and page.index("frame 2, at 0.2 s") < page.index("frame 0, at 0.0 s")
    assert "confidence" not in page and "flatters" not in page


def test_a_killed_survey_continues_and_gives_the_same_files(monkeypatch):
    monkeypatch.setattr(agreement, "_FEWEST_STRETCHES", 4)
    film(Path("v.mp4"), [texture(number) // (1 + number % 5) for number in range(13)])
    survey(*pair(), ["v.mp4"], Path("whole"))
    model, teacher = pair()

    def kill(module, _):
        if module.calls == 7:
            raise KeyboardInterrupt

    hook = teacher.module.register_forward_pre_hook(kill)
    with pytest.raises(KeyboardInterrupt):
        survey(model, teacher, ["v.mp4"], Path("out"))
    hook.remove()
    survey(model, teacher, ["v.mp4"], Path("out"))
    assert teacher.module.calls == 7 + 13 - 6
    for name in "frames.csv", "survey.html":
        assert Path("out", name).read_bytes() == Path("whole", name).read_bytes()


def test_the_worst_frames_are_unlike_each_other_and_the_picked_ones_evenly_spaced(monkeypatch):
    monkeypatch.setattr("mmseg_tapadl.workflows.survey.page._WORST", 2)
    scenes = [1, 1, 1, 1, 2, 3, 4, 5, 1, 6]
    for number, scene in enumerate(scenes):
        layouts.save(texture(scene) // (4 if scene in (1, 4) else 1), Path(f"in/{number}.png"))
    survey(*pair(), ["in"], Path("out"), pick=2)
    shown = re.findall(r"<figcaption>(\d)\.png", Path("out/survey.html").read_text("utf-8"))
    assert sorted(scenes[int(number)] for number in shown) == [1, 4]
    assert sorted(path.stem for path in Path("out/to_label/JPEGImages").iterdir()) == ["2", "7"]


@pytest.mark.parametrize("format", ["cvat", "coco", "labelme"])
def test_init_reads_the_teachers_labels_from_the_picked_folder(format):
    film(Path("in/v.mp4"), [texture(number) // 4 for number in range(3)])
    stills(3, dark=range(3))
    model, teacher = pair()
    survey(model, teacher, ["in"], Path("out"), pick=6, format=format)
    cfg = inits.init("out/to_label", "--unlabelled", "background")
    infos = inits.samples(cfg, "all").infos
    assert cfg.classes == CLASSES and len(infos) == 6
    for info in infos:
        expected = np.array([2, 0, 1])[teacher.segment(info["img_path"])]
        assert (load_label(info, 3) == expected).mean() >= (0.98 if format == "labelme" else 1)
    if format != "labelme":
        listed = zipfile.ZipFile("out/to_label/import.zip").namelist()
        assert {"labelmap.txt", "annotations/instances_default.json"} & set(listed) and len(listed) > 6
    if format == "coco":
        for each in json.loads(Path("out/to_label/annotations/instances_default.json").read_text())["annotations"]:
            encoded = run_lengths.frPyObjects(each["segmentation"], 48, 64)
            assert (run_lengths.area(encoded), run_lengths.toBbox(encoded).tolist()) == (each["area"], each["bbox"])


def test_corrected_frames_are_never_replaced():
    stills(4)
    survey(*pair(), ["in"], Path("out"), pick=2, format="labelme")
    edited = next(Path("out/to_label").glob("*.json"))
    edited.write_text("corrected")
    before = sorted(Path("out/to_label").iterdir())
    survey(*pair(), ["."], Path("out"), pick=2, format="labelme")
    survey(*pair(), ["in"], Path("out"), every=2, overwrite=True)
    with pytest.raises(InputError, match="added or changed"):
        survey(*pair(), ["in"], Path("out"), pick=3, format="labelme", overwrite=True)
    assert edited.read_text() == "corrected" and sorted(Path("out/to_label").iterdir()) == before


def test_bad_input_is_named_and_leaves_the_last_survey():
    stills(2)
    survey(*pair(), ["in"], Path("out"))
    before = frames()
    Path("empty").mkdir()
    Path("cut.mp4").write_bytes(Path(film(Path("v.mp4"), map(texture, range(9)))).read_bytes()[:3000])
    other = mt.Predictor(Brightest(), ["background", "red", "blue"], output="logits")
    for teacher, place, message in [
        (None, "empty", "holds no image or video"),
        (None, "cut.mp4", "cut.mp4 cannot be read"),
        (other, "in", "no class '=green'"),
    ]:
        with pytest.raises(InputError, match=message):
            survey(pair()[0], teacher, [place], Path("out"), overwrite=True)
    with pytest.raises(InputError, match="differs in the teacher"):
        survey(pair()[0], None, ["in"], Path("out"))
    assert frames() == before


def test_a_student_is_told_that_its_teacher_flatters_it():
    stills(1)
    model, teacher = pair()
    model.record.training["unlabelled"] = dict(teacher="t", teacher_weights=teacher.describe()["weights"])
    assert "learnt from this teacher" in survey(model, teacher, ["in"], Path("out"))
    assert "no estimate of its accuracy" in survey(model, None, ["in"], Path("alone"))


def test_the_validation_images_stand_beside_the_footage_and_choose_the_better_labeller(capsys):
    files, cfg = segmentors.files(Path("good")), segmentors.config()
    cfg.val_dataloader = cfg.test_dataloader
    cfg.dump(files[0])
    layouts.cityscapes(Path("data/cityscapes"), dict(val=3))
    main(["export", *segmentors.files(Path("bad"), steps=2), "bad.safetensors"])
    footage = "data/cityscapes/leftImg8bit"
    main(["survey", *files, footage, "--teacher", "bad.safetensors", "--out", "out", "--pick", "1"])
    assert "which beats the teacher" in capsys.readouterr().out
    rows = {row[0]: row[1:] for row in csv.reader(Path("out/agreement.csv").read_text("utf-8-sig").splitlines())}
    assert rows["Agreement, as mIoU"][0] == rows["Agreement, as mIoU"][1]
    assert float(rows["True mIoU of the model"][1]) == pytest.approx(
        mt.score(mt.load(*files), work_dir="work", quiet=True)["mIoU"]
    )


def add(root, condition, config="my.py", out="more.py"):
    main(["init", str(root), "--add-to", config, "--conditions", condition, "--out", out, "--debug"])
    cfg = load_config(out)
    return [Samples(cfg[f"{name}_dataloader"].dataset) for name in ("train", "val", "test")]


def test_added_images_keep_the_validation_images_and_bring_their_condition(data):
    label = inits.bands(0, 1, 2)
    earlier = inits.init(exporters.masks(data, inits.rows(list("abcdefghij"), label), ["road", "car", "sky"]))
    old = {split: {info["img_path"] for info in inits.samples(earlier, split).infos} for split in ("train", "val")}
    exporters.coco(Path("new"), inits.rows(list("abcde"), inits.bands(0, 1), seed=50), ["sky", "road"])
    train, val, test = add("new", "night")
    assert {val.infos[index]["img_path"] for index in val.conditions["other"]} == old["val"]
    assert len(val.conditions["night"]) == 1 and len(train) == len(old["train"]) + 4 and test.infos == val.infos
    assert np.array_equal(load_label(train.infos[-1], 3), inits.bands(2, 0))

    exporters.masks(Path("newer"), inits.rows(list("ab"), label, seed=70), ["road", "car", "sky"])
    again = add("newer", "night", "more.py", "most.py")
    assert len(again[0]) == len(train) + 2 and again[1].photos_hash == val.photos_hash

    exporters.masks(Path("swapped"), inits.rows(list("ab"), label, seed=80), ["car", "road", "sky"])
    exporters.coco(Path("leak"), [("", "x", np.asarray(Image.open(min(old["val"]))), label)], ["road", "car", "sky"])
    exporters.coco(Path("odd"), inits.rows(list("ab"), seed=90), ["road", "tram"])
    for root, message in ("swapped", "config's own list"), ("leak", "which the config scores"), ("odd", "'tram'"):
        with pytest.raises(InputError, match=message):
            add(root, "night", out="refused.py")


def test_added_images_inherit_the_bit_depth(data):
    for root, seed in (data, 0), (Path("new"), 50):
        exporters.masks(root, inits.rows(list("abcde"), inits.bands(0, 1, 2), seed=seed), ["road", "car", "sky"])
        for path in list((root / "images").rglob("*.*")):
            pixels = np.asarray(Image.open(path).convert("L")).astype(np.uint16) << 4
            path.unlink()
            Image.fromarray(pixels).save(path.with_suffix(".png"))
    inits.init(data, "--bit-depth", "12")
    add("new", "night")
    assert [leaf["bit_depth"] for leaf in leaves(load_config("more.py").train_dataloader.dataset)] == [12, 12]
