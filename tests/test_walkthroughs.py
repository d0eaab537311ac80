"""The manual's walk-throughs, run as written in a folder of their own, with flags added that make them small."""

import csv
import os
import re
import shlex
import sys
from pathlib import Path
from string import Template

import pytest
import torch
import torchvision

import mmseg_tapadl as mt
from mmseg_tapadl.cli import main
from mmseg_tapadl.evaluation import read_result
from tests import exporters, layouts
from tests.engine import runs

DOCS = Path(__file__).parents[1] / "docs"
FEW_SETS = "--corruptions contrast --severities 1 5"
TINY = """
_load, _pack = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")], [dict(type="PackSegInputs")]
overrides = {
    "model.backbone.init_cfg": None,
    "model.tune": None,
    "model.data_preprocessor.size": (56, 56),
    "model.test_cfg": dict(_delete_=True, mode="whole"),
    "model.decode_head.channels": 8,
    "train_dataloader.dataset.pipeline": [*_load, dict(type="RandomCrop", crop_size=(56, 56)), *_pack],
    "test_dataloader.dataset.pipeline": _load + _pack,
    "train_dataloader.batch_size": 2,
    "train_dataloader.num_workers": 0,
    "test_dataloader.num_workers": 0,
    "train_cfg.max_iters": 2,
    "param_scheduler": None,
    "val_cfg": None,
    "total_batch": 2,
}
_tiny = dict(
    FAN=(dict(arch="nano"), [24, 48, 96, 96]),
    SegFormer=(dict(embed_dims=4, num_layers=[1] * 4, num_heads=[1] * 4), [4] * 4),
    Swin=(dict(embed_dims=4, depths=[2, 1, 1, 1], num_heads=[1] * 4), [4, 8, 16, 32]),
    DINOv2=(dict(embed_dim=12, img_size=56), [12] * 4),
)
for _name, _arm in arms.items():
    _arm["model.backbone"], _arm["model.decode_head.in_channels"] = _tiny[_name.split()[0]]
    if _name.startswith("Swin"):
        _arm["model.auxiliary_head"] = None
"""


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def blocks(page):
    """The language, file name and text of each."""
    return re.findall(r'```(\w+)(?: title="(.*?)")?\n(.*?)```', (DOCS / page).read_text("utf-8"), re.DOTALL)


def follow(page, added=None, appended=None):
    """`added` gives flags for the commands that hold some words, and `appended` more text for a file."""
    variables, names = {}, {}
    for language, file, text in blocks(f"walkthroughs/{page}.md"):
        if file:
            Path(file).write_text(text + (appended or {}).get(file, ""), "utf-8")
        elif language == "python":
            exec(text, names)
        for line in text.splitlines() if language in ("sh", "bash") else ():
            line = Template(line.partition(" # ")[0]).substitute(variables)
            if assignment := re.fullmatch(r'(\w+)="(.*)"', line):
                variables[assignment[1]] = assignment[2]
                continue
            line = " ".join([line, *(flags for words, flags in (added or {}).items() if words in line)])
            program, *arguments = shlex.split(line)
            if program == "tools/dist_train.sh":  # which other tests start, at the cost of two more imports
                assert arguments.pop(1) == "1" and os.access(DOCS.parent / program, os.X_OK)
                program, arguments = "mmseg-tapadl", ["train", *arguments]
            assert program == "mmseg-tapadl"
            main(arguments)
    return names


def streets():
    layouts.cityscapes(Path("data/cityscapes"), dict(train=2, val=2))
    layouts.acdc(Path("data/acdc"), dict(fog=1, night=1, rain=1, snow=1))


def test_reproducing_the_paper(elsewhere):
    streets()
    brief = "--cfg-options train_cfg.max_iters=2 train_dataloader.batch_size=2 param_scheduler=None"
    added = {"train.sh": brief, "model.tap=None": "model.tap=None model.adl=None", "--benchmark cityscapes-c": FEW_SETS}
    follow("paper", added | {"submit": "--trial --workers 0"})
    plain, ours = (read_result(f"work/{name}") for name in ("plain", "tapadl"))
    assert plain.keys() == ours.keys() == {"acdc", "cityscapes-c"}
    assert plain["acdc"]["model"]["parameters"] < ours["acdc"]["model"]["parameters"]
    assert "tapadl" in Path("report_tables/main.tex").read_text("utf-8") and Path("acdc.zip").stat().st_size


def test_from_photos_to_a_deployed_model(elsewhere):
    names = [f"{condition}/{number:04}" for condition in ("day", "night") for number in range(5)]
    exporters.masks(Path("data/export"), exporters.scenes(all=names))
    Path("new_photos").mkdir()
    layouts.save(layouts.scene("street")[0], Path("new_photos/street.jpg"))
    brief = "--cfg-options train_cfg.max_iters=4 param_scheduler=None"
    found = follow("own-photos", {"init": "--model nano", "tapadl train": brief, "--protocol quick": FEW_SETS})
    own, exported = read_result("mine")["clean"], read_result("exported")["clean"]
    assert own["conditions"].keys() == {"day", "night"} and exported["mIoU"] == pytest.approx(own["mIoU"], abs=0.05)
    assert exported["model"]["temperature"] == found["model"].temperature != 1
    assert (found["mask"] == found["found"].mask).mean() > 0.99 and Path("out/confidence/street.png").exists()


def test_the_night_loop(elsewhere):
    exporters.masks(Path("data/export"), exporters.scenes(train=list("abcd"), val=list("ef")))
    for number in range(12):
        layouts.save(layouts.scene(f"night{number}")[0] // 4, Path(f"data/footage/{number}.png"))
    layouts.save(layouts.scene("street", (90, 50))[0], Path("street.jpg"))
    brief = "--cfg-options train_cfg.max_iters=2 param_scheduler=None train_dataloader.batch_size=2"
    added = {"--model": "--model nano", "tapadl train": brief, "--pick": "--pick 6", "--max-drop": "night=100 mIoU=100"}
    found = follow("night", added)
    assert read_result("scores/new")["clean"]["conditions"].keys() == {"other", "night"}
    assert read_result("scores/old")["clean"]["training"]["taught_photos"] > 0
    assert read_result("scores/new")["clean"]["training"]["taught_photos"] == 0
    assert (found["mask"] == mt.load("student2").segment("street.jpg")).mean() > 0.995


def test_scoring_someone_elses_model(elsewhere):
    streets()
    torch.manual_seed(0)
    module = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=19)
    for norm in (each for each in module.modules() if isinstance(each, torch.nn.BatchNorm2d)):
        norm.momentum = None
    module(torch.randn(2, 3, 48, 64))  # which gives them statistics
    torch.save(module.state_dict(), "lraspp.pth")
    follow("other-model", {"--protocol quick": FEW_SETS, "adversarial": "--steps 1", "tapadl test": "--workers 0"})
    entries = read_result("theirs")
    assert [entry["benchmark"] for entry in entries.values()] == ["cityscapes", "acdc", "cityscapes-c", "adversarial"]
    assert read_result("masks")["cityscapes"]["mIoU"] == entries["cityscapes"]["mIoU"]
    assert "Worst-case mIoU by radius" in Path("report.html").read_text("utf-8")


def test_adding_a_backbone(elsewhere):
    streets()
    brief = "--cfg-options train_cfg.max_iters=2 train_dataloader.batch_size=2 param_scheduler=None val_cfg=None"
    follow("backbone", {"sweep": brief, "attention": "--no-masks --max-images 1"})
    assert "ADL active" in Path("pvt/summary.csv").read_text("utf-8") and Path("maps/maps.png").exists()
    assert any(".tap." in key for key in runs.load("pvt/ours/seed0/iter_2.pth")["state_dict"])


def test_trying_an_idea(elsewhere):
    streets()
    follow("own-idea", appended={"my_sweep.py": TINY})

    rows = list(csv.DictReader(Path("work/summary.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["Seeds"], bool(row["clean mIoU difference"])) for row in rows] == [("2", n % 3 > 0) for n in range(12)]
    for name in "fan", "segformer", "swin", "dinov2":
        plain, spread, blur = (
            runs.load(f"work/{name}{idea}/seed0/iter_2.pth") for idea in ("", "_+_spread", "_+_blur")
        )
        plain, spread, blur = plain["state_dict"], spread["state_dict"], blur["state_dict"]
        assert any(not torch.equal(value, spread[key]) for key, value in plain.items() if "attn" in key)
        gates = [value for key, value in blur.items() if key.endswith("tap.gate")]
        assert gates and any(gate.any() for gate in gates)


def test_the_maps_have_a_gradient():
    names = {}
    exec(blocks("reference/plugins.md")[-1][2], names)
    assert names["model"].blocks[0].attn.qkv.weight.grad.any()


def test_a_training_folder_alone_is_scored_on_the_default_folder_of_its_street_set(elsewhere):
    streets()
    options = {"train_cfg.max_iters": 1, "train_dataloader.batch_size": 2, "param_scheduler": None, "val_cfg": None}
    mt.train("fan_nano_tapadl_cityscapes", "work", options=options)
    main(["test", "work", "--benchmark", "cityscapes-c", *FEW_SETS.split()])
    (entry,) = read_result("work").values()
    assert entry["dataset"]["root"].endswith("/cityscapes") and entry["dataset"]["images"] == 2
