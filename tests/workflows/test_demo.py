import io
import json
from contextlib import redirect_stdout

import numpy as np
import pytest
from PIL import Image

import mmseg_tapadl as mt
from mmseg_tapadl import corruptions
from mmseg_tapadl.cli import main
from mmseg_tapadl.evaluation import read_result
from mmseg_tapadl.workflows.demo import run, scenes, weather
from tests import layouts


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Its folder, and what it printed."""
    folder = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as printed:
        patch.setattr(run, "IMAGES", dict(train=4, val=2))
        patch.setattr(run, "IMAGES_PER_CONDITION", 1)
        patch.setitem(corruptions.PROTOCOLS, "paper", {"contrast": (1, 2)})
        main(["demo", "--work-dir", str(folder), "--steps", "2"])
    return folder, printed.getvalue()


def test_each_condition_changes_the_photo_and_scenes_repeat():
    (photo, label), (again, _) = (scenes.draw_street(np.random.default_rng(3)) for _ in range(2))
    assert np.array_equal(photo, again)
    assert {7, 8, 11, 21, 23, 26} <= set(np.unique(label))
    for paint in weather.CONDITIONS.values():
        assert np.abs(paint(photo, np.random.default_rng(0)) - photo).mean() > 10


def test_the_demo_ends_with_a_report_and_says_that_it_is_synthetic(demo):
    folder, printed = demo
    assert "synthetic" in printed
    result = read_result(folder / "run_2_steps")
    assert list(result) == ["clean", "cityscapes-c", "acdc"]
    assert not any(entry["dataset"]["official"] for entry in result.values())
    assert list(result["acdc"]["conditions"]) == ["fog", "night", "rain", "snow"]
    assert "synthetic" in (folder / "report.html").read_text(encoding="utf-8")
    assert [Image.open(path).size for path in (folder / "pictures").rglob("*.png")] == [(3 * 240, 160)] * 6


def test_a_demo_of_other_length_is_refused_before_it_trains(demo):
    with pytest.raises(SystemExit, match=r"report\.html exists.*--overwrite"):
        main(["demo", "--work-dir", str(demo[0]), "--steps", "1"])
    assert not (demo[0] / "run_1_steps").exists()


def test_the_training_folder_alone_names_the_model_in_every_command(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mmseg_tapadl.workflows.attention.output._draw", lambda *_: ())
    work, photo = str(demo[0] / "run_2_steps"), layouts.save(layouts.scene("a")[0], tmp_path / "a.png")
    main(["predict", work, "a.png", "--out", "out"])
    main(["export", work, "a.safetensors"])
    pair = ["fan_nano_tapadl_cityscapes", "a.safetensors"]
    assert np.array_equal(Image.open("out/masks/a.png"), mt.load(*pair).segment(photo))
    main(["attention", work, *pair, "--photos", "a.png", "--no-masks", "--out", "out"])
    alone, paired = json.loads((tmp_path / "out/attention.json").read_bytes())["table"]["rows"]
    assert (alone[0], paired[0]) == ("run_2_steps", "a") and alone[1:] == paired[1:]
    with pytest.raises(SystemExit, match="data/cityscapes is not a folder"):
        main(["attention", work])
    root = layouts.cityscapes(tmp_path / "data", dict(test=1))
    main(["submit", work, "--benchmark", "cityscapes", "--data-root", str(root), "--trial", "--workers", "0"])
    assert (tmp_path / "cityscapes_trial.zip").exists()
