import re
from collections import Counter
from pathlib import Path

import pytest
import torch

import mmseg_tapadl as mt
from mmseg_tapadl.benchmarks.segmentation import base
from mmseg_tapadl.benchmarks.segmentation.base import Segmentation
from mmseg_tapadl.cli import main
from mmseg_tapadl.cli._model_arguments import several_models
from mmseg_tapadl.corruptions import apply
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import loop, read_result
from mmseg_tapadl.evaluation.report.page import find_sources
from tests import segmentors

SETS = dict(corruptions=["fog", "contrast"], severities=[1, 4])
FLAGS = ["--benchmark", "corruptions", "--corruptions", "fog", "contrast", "--severities", "1", "4"]


def scores(entry):
    return {key: value for key, value in entry.items() if key not in ("date", "training")}


@pytest.fixture
def corrupted(monkeypatch):
    """How often each photo is corrupted in each way. The pictures of the worst images would add some."""
    calls, real = Counter(), apply.corrupt
    monkeypatch.setattr(apply, "corrupt", lambda photo, **keys: calls.update([str(keys)]) or real(photo, **keys))
    monkeypatch.setattr(base, "choose_worst", lambda *_: ())
    return calls


def test_models_with_other_pipelines_share_the_corruptions_and_score_as_alone(city, tmp_path, corrupted):
    models = [
        mt.Predictor(segmentors.trained(steps=steps), "cityscapes", 128, 64, scale=scale)
        for steps, scale in ((40, None), (12, None), (40, (256, 256)))  # the last takes batches of 5, and not 16
    ]
    options = dict(SETS, data_root=city, workers=0, quiet=True)
    together = mt.score(models, "corruptions", work_dir=tmp_path, **options)
    assert len(corrupted) == 5 * 4 and set(corrupted.values()) == {1}
    assert len({entry["mIoU"] for entry in together}) == len(list(tmp_path.glob("*/results.json"))) == 3
    for model, entry in zip(models, together, strict=True):
        assert scores(entry) == scores(mt.score(model, "corruptions", work_dir=tmp_path / "alone", **options))


def test_models_with_equal_data_share_one_benchmark(city, tmp_path, monkeypatch):
    loaded, real = Counter(), Segmentation.load
    monkeypatch.setattr(
        Segmentation,
        "load",
        lambda self, *item, **keys: loaded.update([(id(self), *item)]) or real(self, *item, **keys),
    )
    models = [mt.Predictor(segmentors.trained(steps=steps), "cityscapes", 128, 64) for steps in (40, 12, 10)]
    entries = mt.score(models, data_root=city, work_dir=tmp_path, workers=0, quiet=True)
    assert all(len(entry["worst"]) == 5 for entry in entries)
    assert list(loaded.values()) == [2] * 5  # each image once to be scored, and once more to be pictured


def test_the_command_takes_several_checkpoints_and_continues_each(city, tmp_path, corrupted, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, first = segmentors.files(Path("a"))
    second = segmentors.files(Path("b"), steps=12)[1]
    main(
        ["test", config, first, *FLAGS[:4], "--severities", "1", "--data-root", str(city), "--work-dir", "work/a-tiny"]
    )
    corrupted.clear()
    main(["test", config, first, second, *FLAGS, "--data-root", str(city), "--work-dir", "work"])
    assert len(corrupted) == 5 * 4 and set(corrupted.values()) == {1}
    said = capsys.readouterr().err
    assert "2 of 5 sets are already finished" in said
    main(["test", config, second, *FLAGS, "--data-root", str(city), "--work-dir", "alone", "--workers", "2"])
    assert read_result("alone")["corruptions"]["sets"] == read_result("work/b-tiny")["corruptions"]["sets"]
    main(["report", "work", "--out", "page.html"])
    assert all(f"tiny ({name}-tiny)" in Path("page.html").read_text() for name in "ab")


def test_default_folders_follow_the_config_and_a_report_shows_them_all(city, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, first = segmentors.files(Path("a"))
    main(["test", config, first, "--data-root", str(city), "--name", "A/B"])
    main(["test", config, first, segmentors.files(Path("b"), steps=12)[1], "--data-root", str(city)])
    found = find_sources(["work_dirs/tiny"], [])[0]
    assert [path.parent.name for path in found] == ["tiny", "a-tiny", "b-tiny"]


def test_a_model_is_named_after_its_file_or_folder_and_not_its_config(tmp_path):
    config, file = segmentors.files(tmp_path / "run")
    Path(file).rename(tmp_path / "run/iter_4.pth")
    (tmp_path / "run/night.pth").write_bytes((tmp_path / "run/iter_4.pth").read_bytes())
    assert [mt.load(config, tmp_path / "run" / name).name for name in ("iter_4.pth", "night.pth")] == ["run", "night"]


def test_a_folder_does_not_hide_a_shipped_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fan_cityscapes").mkdir()
    words = ["fan_cityscapes", "x.pth"]
    assert list(several_models(words)) == [dict(config="fan_cityscapes", checkpoint="x.pth")]
    Path("fan_cityscapes/iter_1.pth").touch()
    with pytest.raises(InputError, match="both a shipped config and a training folder"):
        list(several_models(words))


def test_a_model_that_changes_its_input_harms_no_other(city, tmp_path):
    class Vandal(mt.Predictor):
        def run(self, photos):
            return super().run([[view._replace(bgr=view.bgr.zero_())] for (view,) in photos])

    models = [kind(segmentors.trained(), "cityscapes", 128, 64) for kind in (Vandal, mt.Predictor)]
    entries = mt.score(models, data_root=city, work_dir=tmp_path, workers=0)
    assert entries[0]["mIoU"] < entries[1]["mIoU"] == mt.score(models[1], data_root=city, work_dir=tmp_path)["mIoU"]


@pytest.mark.parametrize(("long", "cure"), [(0, True), (600, False)])
def test_a_long_wait_names_its_cure(city, tmp_path, capsys, monkeypatch, long, cure):
    monkeypatch.setattr(loop, "_LONG_WAIT", long)
    monkeypatch.setattr(loop, "_LARGE_SHARE", 0)
    model = mt.Predictor(torch.nn.Conv2d(3, 19, 1), 19)
    mt.score(model, "corruptions", data_root=city, work_dir=tmp_path, workers=0, max_images=1, **SETS)
    said = capsys.readouterr().err
    assert bool(re.search(r"The model waited for images .*--workers \(now 0\).* --stored", said)) == cure
    assert ("waited" in said) == cure and "back end" not in said


def test_lists_of_other_lengths_are_refused(city):
    with pytest.raises(InputError, match="`--name` is given 3 times for 2 models"):
        mt.score(["a.pth", "b.pth"], name=list("abc"))
