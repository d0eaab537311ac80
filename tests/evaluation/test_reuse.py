"""What `test` has stored is never taken for other work, lost, or made to give photos away."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn import metrics

import mmseg_tapadl as mt
from mmseg_tapadl.benchmarks.caveats import caveats
from mmseg_tapadl.benchmarks.identity import why_incomparable
from mmseg_tapadl.benchmarks.iou import mean_iou
from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.description import file_hash
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import evaluate, paired_interval, read_result, results
from mmseg_tapadl.evaluation.scoring import why_stale
from mmseg_tapadl.evaluation.sets import read_set
from mmseg_tapadl.inference import Predictor
from tests import layouts, segmentors

ROOT = Path(__file__).parents[2]
OLD = ROOT / "tests/fixtures/scored_v1"
FOG = dict(corruptions=["fog"], severities=[1])
CORRUPTED = ["--benchmark", "corruptions", "--corruptions", "fog", "--severities", "1"]


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A config and a checkpoint, in a current folder that has the data of `OLD` at the default root."""
    monkeypatch.chdir(tmp_path)
    layouts.cityscapes(Path("data/cityscapes"), dict(train=3, val=2))
    return segmentors.files(tmp_path)


@pytest.fixture
def seen(monkeypatch):
    """The photos that reach a model."""
    photos, real = [], Predictor.run
    monkeypatch.setattr(Predictor, "run", lambda self, batch: photos.extend(batch) or real(self, batch))
    return photos


def command(*arguments, folder="work"):
    main(["test", *map(str, arguments), "--work-dir", folder])
    return read_result(folder)


def first_label():
    return sorted(Path("data/cityscapes").glob("gtFine/val/*/*"))[0]


def mirror(path):
    layouts.save(np.asarray(Image.open(path))[:, ::-1], path)


def test_each_photo_is_seen_once_and_again_only_by_force(model, seen, capsys):
    entry = command(*model)["clean"]
    assert len(seen) == len(entry["worst"]) == 2
    assert "1 × CPU, precision float32" in capsys.readouterr().err
    assert [entry["model"][key] for key in ("device", "precision", "weight_set")] == ["cpu", "float32", "plain"]
    command(*model)
    assert len(seen) == 2
    command(*model, "--force")
    assert len(seen) == 4
    assert command(*model, "--amp")["clean+amp"]["model"]["precision"] == "bfloat16"


def test_edited_code_is_scored_again(model, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = """
from mmseg.models import FCNHead
from mmseg.registry import MODELS

@MODELS.register_module(force=True)
class EditedHead(FCNHead):
    def forward(self, inputs):
        return {}super().forward(inputs)
"""
    options = ["--cfg-options", "model.decode_head.type=EditedHead", "custom_imports.imports=edited_head"]
    scores = []
    for sign in "+-":
        Path("edited_head.py").write_text(source.format(sign))
        (entry,) = command(*model, *options).values()
        scores.append(entry["mIoU"])
        del sys.modules["edited_head"]
    assert scores[0] > 50 and scores[1] < 5


@pytest.mark.parametrize(
    "change",
    [
        lambda module: module.decode_head.conv_seg.weight.data.neg_(),
        lambda module: module.data_preprocessor.mean.add_(100),
        lambda module: vars(module.data_preprocessor).update(channel_conversion=False, _channel_conversion=False),
        lambda module: module.decode_head.conv_seg.register_forward_hook(lambda _module, _inputs, output: -output),
    ],
)
def test_a_changed_model_object_is_scored_again(model, change):
    module = segmentors.trained()
    before = evaluate(model[0], module, "work")["mIoU"]
    change(module)
    assert (
        evaluate(model[0], module, "work")["mIoU"]
        == evaluate(model[0], module, "fresh")["mIoU"]
        < before
        == command(*model)["clean"]["mIoU"]
    )


def test_other_work_in_one_folder_is_kept(model):
    command(*model, "--max-images", "1")
    command(*model)
    command(*model, "--split", "train")
    command(*model, "--split", "train")
    images = {key: entry["dataset"]["images"] for key, entry in read_result("work").items()}
    assert images == {"clean+max_images=1": 1, "clean": 2, "clean+split=train": 3}
    result = command(*model, "--data-root", layouts.cityscapes(Path("night"), dict(val=4)))
    assert [result[key]["dataset"]["images"] for key in ("clean", "clean+2")] == [4, 2]
    result = command(*model, "--key", "clean+2", "--split", "train", "--max-images", "1")
    assert [result[key]["dataset"]["images"] for key in ("clean+2", "clean+3")] == [1, 2]
    assert len(command(*model, "--key", "clean+2", "--overwrite")) == len(result)


def test_runs_that_end_together_are_all_kept(model):
    entry = command(*model)["clean"]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda key: results.add_entry(Path("work"), entry, key), "abcdef"))
    assert read_result("work").keys() == {"clean", *"abcdef"}


def test_only_scores_of_the_same_pixels_are_compared(model):
    plain = command(*model, *CORRUPTED)["corruptions"]
    augmented = command(*model, *CORRUPTED, "--tta", folder="tta")["corruptions"]
    with pytest.raises(SystemExit, match="test-time augmentation"):
        command(*model, *CORRUPTED, "--reference", "tta", folder="refused")
    assert not Path("refused").exists() and why_incomparable(plain, augmented)

    copies = {}
    for seed in "01":
        main(["corrupt", "--out", seed, *CORRUPTED[2:], "--seed", seed, "--workers", "0"])
        Path(seed, "corruptions.json").unlink()
    shutil.copytree("0", "moved")
    for name in ("0", "1", "moved"):
        copies[name] = command(*model, *CORRUPTED, "--stored", name, folder=f"work{name}")["corruptions"]
    assert paired_interval(copies["0"], copies["moved"]) == (0, 0, 0)
    with pytest.raises(InputError, match="stored copy"):
        paired_interval(copies["0"], copies["1"])

    layouts.cityscapes(Path("other"), dict(val=2), labels=["labelTrainIds"])
    assert command(*model, *CORRUPTED, "--data-root=other", "--reference=work", folder="ids")["corruptions"][
        "CD"
    ] == pytest.approx(100, abs=1e-12)
    mirror(first_label())  # which leaves each class as many pixels
    with pytest.raises(SystemExit, match="their labels differ"):
        command(*model, *CORRUPTED, "--reference", "work", folder="edited")


def test_an_entry_knows_when_it_is_stale(model):
    cfg, entry = load_config(model[0]), command(*model, *CORRUPTED)["corruptions"]

    def reason(cfg=cfg, checkpoint=model[1], **options):
        return why_stale(entry, cfg, checkpoint, "corruptions", **FOG | options)

    assert reason() is reason(checkpoint=None, workers=3, data_root=shutil.copytree("data/cityscapes", "moved")) is None
    assert "weights differ" in reason(checkpoint=segmentors.files(Path("early"), steps=10)[1])
    assert "std" in reason(load_config(cfg, {"model.data_preprocessor.std": [1] * 3}), None)
    assert "images differ" in reason(max_images=1) and "seed" in reason(seed=1) and "amp" in reason(amp=True)
    mirror(first_label())
    assert "labels differ" in reason()


def test_pictures_of_other_work_are_replaced_only_when_asked(model):
    Path("shown").mkdir()
    Path("shown/mine.png").write_text("mine")
    command(*model, *CORRUPTED, "--show-dir", "shown")
    first = {path: path.read_bytes() for path in Path("shown").glob("[!.]*/**/*.png")}
    early = segmentors.files(Path("early"), steps=2)
    command(*early)
    with pytest.raises(SystemExit, match=r"shown holds the output of an earlier.*the weights.*--overwrite"):
        command(*early, "--show-dir", "shown")
    with pytest.raises(SystemExit, match="differs in the images in fog/1"):
        command(*model, *CORRUPTED, "--seed", "1", "--show-dir", "shown")
    command(*model, "--max-images", "1", "--show-dir", "shown")
    assert all(path.read_bytes() == first[path] for path in first)
    command(*early, "--show-dir", "shown", "--overwrite")
    second = {path: path.read_bytes() for path in Path("shown").glob("[!.]*/**/*.png")}
    assert (len(first), len(second)) == (4, 2) and all(first[path] != second[path] for path in second)
    command(*model, *CORRUPTED, "--show-dir", "shown", "--overwrite")
    assert all(path.read_bytes() == first[path] for path in first) and Path("shown/mine.png").read_text() == "mine"


def test_a_result_holds_no_photo_and_no_whole_path(model, tmp_path):
    command(*model, *CORRUPTED, folder="base")
    main(["corrupt", "--out", "my copy", *CORRUPTED[2:], "--workers", "0"])
    paths = dict(data_root="data/cityscapes", show_dir="shown", reference="base", stored="my copy")
    entry = evaluate(*model, "work", "corruptions", **FOG, **{name: tmp_path / path for name, path in paths.items()})
    text = Path("work/results.json").read_text()
    assert tmp_path.name not in text and "data:" not in text and entry["dataset"]["root"] == ".../cityscapes"
    arrays = read_set(Path("work", entry["sets"]["fog/1"]["file"]))
    assert arrays.keys() == {"version", "counts", "bins", "levels", "checksum", "confusion", "worst", "worst_masks"}
    assert all(results.picture(Path("work"), entry["worst"][0][name]) for name in results.PICTURES)
    assert results.picture(Path("work"), "../shown/clean/vala/vala_000000_000000_leftImg8bit.png") is None


def test_a_folder_of_format_1_opens_whole_and_is_added_to(model):
    shutil.copytree(OLD, "work")
    stored, old = json.loads(Path("work/results.json").read_text())["clean"], read_result("work")["clean"]
    assert all(old[key] == value for key, value in stored.items() if key not in ("dataset", "model"))
    assert old["model"].items() >= stored["model"].items()
    assert mean_iou(read_set(Path("work", old["sets"]["clean"]["file"]))["counts"].sum(0)) == old["mIoU"]
    today = command(*model, folder="today")["clean"]
    assert why_incomparable(old, today) is why_stale(old, load_config(model[0]), None, "clean") is None

    results.add_entry(Path("work"), dict(today, description=old["description"]), "today")
    text, migrated = Path("work/results.json").read_text(), read_result("work")["clean"]
    assert "data:" not in text and "/home" not in text and dict(migrated, worst=old["worst"]) == old
    assert results.picture(Path("work"), migrated["worst"][0]["photo"]) == stored["worst"][0]["photo"]
    layouts.save(np.full(layouts.SIZE, 7, np.uint8), first_label())
    assert why_stale(old, load_config(model[0]), None, "clean") == "the labels differ"


def test_conditions_the_confusion_matrix_and_each_photos_row(tmp_path):
    names = ["day/a.png", "day/b.png", "night/a.png"]
    for name in names:
        photo, classes = layouts.scene(name)
        layouts.save(photo // (3 if "night" in name else 1), tmp_path / "images/val" / name)
        layouts.save(layouts.OWN_IDS[classes], tmp_path / "annotations/val" / name)
    cfg = load_config(segmentors.config(5), {"test_dataloader.dataset.conditions": "subfolders"})
    entry = evaluate(cfg, segmentors.trained(5), tmp_path / "work", data_root=tmp_path)

    model = mt.Predictor(segmentors.trained(5), 5, 128, 64)
    labels = np.stack([layouts.OWN_IDS[layouts.scene(name)[1]] for name in names])
    masks = np.stack(model.segment([tmp_path / "images/val" / name for name in names]))

    def pixels(*rows):
        return [each[list(rows)][labels[list(rows)] != 255] for each in (labels, masks)]

    def miou(*rows):
        return pytest.approx(100 * metrics.jaccard_score(*pixels(*rows), average="macro"))

    assert entry["confusion"] == metrics.confusion_matrix(*pixels(0, 1, 2)).tolist()
    for name, score in dict(precision=metrics.precision_score, recall=metrics.recall_score).items():
        assert list(entry[name].values()) == pytest.approx(100 * score(*pixels(0, 1, 2), average=None))
    assert entry["conditions"] == dict(day=miou(0, 1), night=miou(2)) and entry["mIoU"] == miou(0, 1, 2)
    assert entry["photos"]["image"] == names and entry["photos"]["condition"] == ["day", "day", "night"]
    assert entry["photos"]["mIoU"] == [miou(0), miou(1), miou(2)] and entry["worst"][0]["image"] == "night/a.png"


@pytest.mark.parametrize(
    "flags",
    [["--seed", "0"], ["--channel-order", "rgb"], ["--benchmark", "acdc", "--seed", "1"], ["--protocol", "paper"]],
)
def test_a_flag_that_does_not_apply_is_refused(model, flags):
    with pytest.raises(SystemExit, match=f"{flags[-2]} does not apply"):
        command(*model, *flags)


@pytest.mark.parametrize("option", ["model.test_cfg.mod=slide", "model.test_cfg.mode=slid", "modle.x=1"])
def test_a_setting_without_a_meaning_is_refused(model, option):
    with pytest.raises(SystemExit, match="mod"):
        command(*model, "--cfg-options", option)
    assert not Path("work").exists()


def test_taught_photos_are_refused_unless_allowed(model):
    taught = [file_hash(next(Path("data/cityscapes").glob("leftImg8bit/val/*/*")))[:16], "0" * 16]
    training = dict(resembles=["weather", "blur"], unlabelled=dict(photos=taught, teacher="/home/user/t.pth"))
    meta = dict(mmseg_tapadl_version="0", format_version=2, training=training)
    torch.save(dict(torch.load(model[1]), meta=meta), model[1])
    assert command(*model, "--split", "train")["clean"]["training"]["taught_photos"] == 0
    with pytest.raises(SystemExit, match=r"trained on 1 of these images.*--allow-test-photos"):
        command(*model)
    entry = command(*model, *CORRUPTED, "--allow-test-photos")["corruptions"]
    assert entry["training"]["unlabelled"] == dict(photos=2, teacher=".../t.pth")
    assert "trained on 1 of these images" in caveats(entry)[-2] and caveats(entry)[-1].endswith(": weather.")


def test_a_damaged_photo_on_one_of_two_ranks_is_a_plain_error(model):
    photo = sorted(Path("data/cityscapes").glob("leftImg8bit/val/*/*"))[1]
    photo.write_bytes(photo.read_bytes()[:500])
    environment = dict(os.environ, PYTHON=sys.executable, CUDA_VISIBLE_DEVICES="")
    script = [ROOT / "tools/dist_test.sh", *model, "2", "--batch-size", "1", "--work-dir", "two"]
    done = subprocess.run(script, env=environment, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode and f"{photo.name} cannot be read" in done.stderr and "Traceback" not in done.stderr


def test_a_step_that_changes_the_labels_is_not_lost_with_the_configs_pipeline(model):
    cfg = load_config(model[0])
    other = Predictor(torch.nn.Conv2d(3, 19, 1), 19)
    cfg.test_dataloader.dataset.pipeline.insert(-1, dict(type="SegRescale", scale_factor=1))
    with pytest.raises(InputError, match="`SegRescale` may change the labels"):
        mt.score(other, config=cfg)
