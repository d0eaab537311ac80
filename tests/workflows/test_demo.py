import numpy as np
from PIL import Image

from mmseg_tapadl import corruptions
from mmseg_tapadl.cli import main
from mmseg_tapadl.evaluation import read_result
from mmseg_tapadl.workflows.demo import run, scenes, weather


def test_each_condition_changes_the_photo_and_scenes_repeat():
    (photo, label), (again, _) = (scenes.draw_street(np.random.default_rng(3)) for _ in range(2))
    assert np.array_equal(photo, again)
    assert {7, 8, 11, 21, 23, 26} <= set(np.unique(label))
    for paint in weather.CONDITIONS.values():
        assert np.abs(paint(photo, np.random.default_rng(0)) - photo).mean() > 10


def test_the_demo_ends_with_a_report_and_says_that_it_is_synthetic(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run, "IMAGES", dict(train=4, val=2))
    monkeypatch.setattr(run, "IMAGES_PER_CONDITION", 1)
    monkeypatch.setitem(corruptions.PROTOCOLS, "paper", {"contrast": (1, 2)})
    main(["demo", "--work-dir", str(tmp_path), "--steps", "2"])
    assert "synthetic" in capsys.readouterr().out
    result = read_result(tmp_path / "run_2_steps")
    assert list(result) == ["clean", "cityscapes-c", "acdc"]
    assert not any(entry["dataset"]["official"] for entry in result.values())
    assert list(result["acdc"]["conditions"]) == ["fog", "night", "rain", "snow"]
    assert "synthetic" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [Image.open(path).size for path in (tmp_path / "pictures").rglob("*.png")] == [(3 * 240, 160)] * 6
