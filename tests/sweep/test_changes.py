"""What a sweep has stored is never taken for other work."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmseg_tapadl.cli import main
from mmseg_tapadl.evaluation import read_result
from tests import layouts
from tests.reports import rows
from tests.sweep.conftest import SHORT, TINY

pytestmark = pytest.mark.usefixtures("undrawn")


def steps(printed):
    return [[step.split()[1] for step in line.split(" && ")] for line in printed.splitlines()]


def flip(folder):
    for path in folder.rglob("*.png"):
        layouts.save(np.asarray(Image.open(path))[::-1], path)


def test_an_arm_is_scored_again_when_labels_photos_or_weights_change(sweep, tmp_path):
    work, definition = tmp_path / "my work", SHORT + "arms = dict(a={}, b={}, c={'optim_wrapper.optimizer.lr': 0.5})"
    sweep("--arm", "a", definition=definition)
    before = rows("summary", work)[0]["clean mIoU"]
    flip(tmp_path / "data/gtFine/val")
    sweep("--arm", "a", "--arm", "b", definition=definition)
    first, second = (row["clean mIoU"] for row in rows("summary", work))
    assert first == second != before

    flip(tmp_path / "data/leftImg8bit/val")
    assert steps(sweep("--print-commands", definition=definition)) == [["test"], ["test"], ["train", "test"]]
    flip(tmp_path / "data/leftImg8bit/val")
    sweep(definition=definition)
    shutil.copy(work / "c/seed0/iter_2.pth", work / "b/seed0")
    assert steps(sweep("--print-commands", definition=definition)) == [["test"]]

    flip(tmp_path / "data/gtFine/train")
    assert "† Trained before the training labels changed." in sweep("--arm", "a", definition=definition)
    shutil.rmtree(tmp_path / "data/gtFine/train")
    assert "†" not in sweep("--arm", "a", definition=definition)
    moved = shutil.move(tmp_path / "data", tmp_path / "moved")
    assert sweep("--print-commands", "--arm", "a", "--data-root", str(moved), definition=definition) == ""


def test_a_module_beside_the_definition_is_found_and_watched(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path / "data")
    (tmp_path / "sweep_idea.py").write_text("SCALE = 1\n")
    definition = SHORT + "custom_imports = dict(imports=['sweep_idea'])\narms = dict(a={})"
    sweep(definition=definition)
    assert "sweep_idea" in read_result(tmp_path / "my work/a/seed0")["clean"]["description"]["code"]
    (tmp_path / "sweep_idea.py").write_text("SCALE = 2\n")
    with pytest.raises(SystemExit, match=r"the code of sweep_idea differs.*--accept-changes"):
        sweep(definition=definition)
    assert steps(sweep("--print-commands", "--accept-changes", definition=definition)) == [["test"]]
    assert "Trained before the module sweep_idea changed." in sweep("--accept-changes", definition=definition)


def test_arms_on_different_data_get_a_table_each(sweep, tmp_path):
    sweep(definition=SHORT + "arms = dict(a={}, b={'val_dataloader.dataset.split': 'train'})")
    assert [[row["Model"] for row in rows(name, tmp_path / "my work")] for name in ("summary", "summary_2")] == [
        ["a"],
        ["b"],
    ]


def test_the_real_total_batch_counts(sweep, tmp_path):
    definition = SHORT + "arms = dict(a={}, b={})"
    sweep("--arm", "a", definition=definition)
    path = tmp_path / "my work/a/seed0/training.json"
    record = json.loads(path.read_bytes())
    record["description"]["protocol"]["total_batch"] *= 2  # as two processes record it
    path.write_text(json.dumps(record))
    with pytest.raises(SystemExit, match=r"total batch is 4 in .*a.seed0, on 2 processes, but 2 in .*b.seed0"):
        sweep(definition=definition)
    with pytest.raises(SystemExit, match="trained at a total batch of 4, and `total_batch` is 2"):
        sweep("--cfg-options", "total_batch=2", definition=definition)
    assert not (tmp_path / "my work/b").exists()


def test_the_papers_sweep_refuses_another_total_batch_unless_asked(sweep):
    flags = "--print-commands", "--seeds", "0", "--arm", "both"
    with pytest.raises(SystemExit, match="total_batch"):
        sweep(*flags, source="sweep_tap_adl")
    assert steps(sweep(*flags, "--cfg-options", "total_batch=1", source="sweep_tap_adl")) == [["train", "test", "test"]]


def test_a_folder_of_the_first_release_is_continued(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(TINY).parents[1] / "fixtures/sweep_v1", "work")
    shutil.copy("work/plain/seed0.py", "plain.py")
    command = ["sweep", "plain.py", "--arm", "plain", "--work-dir", "work", "--benchmarks", "clean", "acdc"]
    main([*command, "--print-commands"])
    assert [line.split()[2] for line in capsys.readouterr().out.splitlines()] == [str(tmp_path / "work/plain/seed2.py")]
    assert rows("earlier_summary", "work")
    with pytest.raises(SystemExit, match=r"`train_cfg\.max_iters` was 2 and is now 3"):
        main([*command, "--print-commands", "--cfg-options", "train_cfg.max_iters=3"])


def test_another_teacher_stops_the_sweep_and_other_unlabelled_photos_are_marked(sweep, tmp_path):
    sweep(definition=SHORT + "arms = dict(a={}, b={'optim_wrapper.optimizer.lr': 0.5})")
    teacher = shutil.copy(tmp_path / "my work/a/seed0/iter_2.pth", tmp_path / "teacher.pth")
    layouts.save(layouts.scene("a", (40, 56))[0], tmp_path / "night/a.png")
    taught = dict(unlabelled=dict(photos=str(tmp_path / "night"), teacher=dict(config=TINY, checkpoint=str(teacher))))
    definition = SHORT + f"arms = dict(taught={taught})"
    assert "†" not in sweep(definition=definition)
    flip(tmp_path / "night")
    assert "† Trained before the unlabelled images changed." in sweep(definition=definition)
    shutil.copy(tmp_path / "my work/b/seed0/iter_2.pth", teacher)
    with pytest.raises(SystemExit, match="was distilled from other weights"):
        sweep(definition=definition)
    teacher.unlink()
    assert sweep("--print-commands", definition=definition) == ""
