import shutil
from contextlib import nullcontext

import pytest
import torch
from mmengine.config import Config

from mmseg_tapadl.cli import main, run_command
from mmseg_tapadl.cli import sweep as command
from mmseg_tapadl.workflows.sweep.definition import read_sweep
from mmseg_tapadl.workflows.sweep.summary import along, find_curves
from tests import classifiers
from tests.reports import rows
from tests.sweep.conftest import SHORT, TINY

pytestmark = pytest.mark.usefixtures("undrawn")


def test_a_failed_arm_is_shown_and_the_others_go_on(sweep, tmp_path, capsys):
    work = tmp_path / "my work"
    definition = SHORT + "arms = {'wild': {'optim_wrapper.optimizer.lr': 1e30}, 'baseline': {}}"
    with pytest.raises(SystemExit, match="1 of 2 runs failed: wild, seed 0"):
        sweep(definition=definition)
    main(["report", str(work), "--out", str(tmp_path / "report.html")])
    for wild, baseline in rows("summary", work), rows("main", tmp_path / "report_tables"):
        assert (wild["Status"], wild["clean mIoU"], baseline["Status"]) == ("failed", "", "")
        assert float(baseline["clean mIoU"]) > 0
    assert "wild, seed 0, failed: The loss is not finite" in (work / "summary.md").read_text("utf-8")

    with pytest.raises(SystemExit):
        sweep(definition=definition)
    assert "Run 2 of 2: wild" in capsys.readouterr().err
    sweep(definition=definition.replace("1e30", "0.01"))
    assert "Status" not in rows("summary", work)[0]


@pytest.mark.parametrize(("error", "tried"), [(RuntimeError("out of memory"), 2), (SystemExit(143), 1)])
def test_a_crash_stops_one_run_and_a_signal_all(sweep, monkeypatch, error, tried):
    calls = []

    def crash(arguments):
        calls.append(arguments)
        raise error

    monkeypatch.setattr(command, "run_command", crash)
    with pytest.raises(SystemExit, match="2 of 2 runs failed" if tried == 2 else "143"):
        sweep(definition=SHORT + "arms = dict(a={}, b={})")
    assert len(calls) == tried


def test_a_prefix_that_fails_and_runs_that_never_started(sweep, tmp_path):
    definition = SHORT + "arms = dict(a={})"
    with pytest.raises(SystemExit, match="1 of 1 runs failed"):
        sweep("--run-with", "exit 3;", definition=definition)
    assert "exited with the code 3" in (tmp_path / "my work/summary.md").read_text("utf-8")
    sweep("--print-commands", "--seeds", "0", "1", definition=definition)
    main(["report", str(tmp_path / "my work"), "--out", str(tmp_path / "report.html")])
    assert rows("main", tmp_path / "report_tables")[0]["Status"] == "1 of 2 failed, 1 of 2 unfinished"


def test_pretraining_feeds_fine_tuning_for_each_arm_and_seed(sweep, tmp_path):
    for split in "train", "val":
        classifiers.class_folders(tmp_path / "crops" / split, "abcde", count=1)
    stage = dict(data_root=tmp_path / "crops", val_cfg=None, **{"train_cfg.max_epochs": 1})
    options = [f"stages.pretrain.{key}={value}" for key, value in stage.items()]
    options += ["train_cfg.max_iters=1", "train_dataloader.batch_size=2", "optim_wrapper.optimizer.lr=1e-12"]
    flags = "--arm", "TAP + ADL", "--seeds", "1", "--cfg-options", "val_cfg=None", "param_scheduler=None", *options
    sweep(*flags, source="sweep_nano_stages")
    arm = tmp_path / "my work/tap_+_adl"
    first, second = (
        torch.load(arm / name, weights_only=False) for name in ("seed1-pretrain/epoch_1.pth", "seed1/iter_1.pth")
    )
    assert first["meta"]["seed"] == second["meta"]["seed"] == 1
    weights = [key for key, value in second["state_dict"].items() if key.startswith("backbone.") and value.ndim > 1]
    assert any(".tap." in key for key in weights)
    for key in weights:
        torch.testing.assert_close(second["state_dict"][key], first["state_dict"][key])

    shutil.rmtree(arm / "seed1-pretrain")
    assert sweep("--print-commands", *flags, source="sweep_nano_stages") == ""
    with pytest.raises(SystemExit, match=r"seed1-pretrain was trained otherwise: `train_cfg\.max_epochs`"):
        sweep(*flags, "stages.pretrain.train_cfg.max_epochs=2", source="sweep_nano_stages")


def test_what_a_stage_takes_from_its_arm(sweep, tmp_path):
    stages = read_sweep("sweep_nano_stages", options={"train_dataloader.batch_size": 3}).stages
    plain, ours = (own["pretrain"].cfg for own in stages.values())
    assert (plain.model.tap, ours.model.tap.num_branches, ours.train_dataloader.batch_size) == (None, 4, 32)

    teacher = "'stages': dict(teacher={'train_cfg.max_iters': 5}), 'load_from': '{teacher}'"
    printed = sweep(
        "--print-commands", definition=SHORT + f"arms = dict(a={{{teacher}, 'train_dataloader.batch_size': 3}})"
    )
    first, second = (Config.fromfile(tmp_path / f"my work/a/{name}.py") for name in ("seed0-teacher", "seed0"))
    assert [step.split()[1] for step in printed.split(" && ")] == ["train", "train", "test"]
    assert (second.load_from, first.get("load_from")) == (str(tmp_path / "my work/a/seed0-teacher/iter_5.pth"), None)
    assert first.train_dataloader == second.train_dataloader


def test_a_stage_cannot_be_slipped_under_a_finished_run(sweep):
    sweep(definition=SHORT + "arms = dict(a={})")
    with pytest.raises(SystemExit, match="was trained otherwise: `load_from`"):
        sweep(definition=SHORT + "stages = dict(first={})\narms = dict(a={'load_from': '{first}'})")


def test_a_curve_for_each_number_that_varies_alone():
    sweep = read_sweep("sweep_branches_and_weight")
    curves = {curve.setting: curve for curve in find_curves(sweep.arms)}
    assert curves.keys() == {"model.tap.num_branches", "model.adl.loss_weight"}
    assert curves["model.tap.num_branches"].lines == [{f"K={count}": count for count in range(1, 7)}]
    scores = {"mCE": {"baseline": [50.0], "weight=0.01": [48.0, 46.0], "weight=10": [45.0]}}
    (axes,) = along(curves["model.adl.loss_weight"], scores, sweep.baselines).axes
    *_, means, level = axes.lines
    assert (means.get_xydata().tolist(), level.get_ydata()[0], axes.get_xscale()) == ([[0.01, 47], [10, 45]], 50, "log")
    both = {name: Config.fromfile(TINY) for name in "ab"}
    both["b"].merge_from_dict({"train_cfg.max_iters": 3, "randomness.seed": 1})
    assert not list(find_curves(both))


@pytest.mark.parametrize("damaged", [False, True])
def test_runs_are_scored_together_and_apart_once_that_fails(sweep, tmp_path, monkeypatch, damaged):
    tests = []

    def run(arguments):
        if arguments[0] == "test":
            tests.append(sum(word.endswith(".pth") for word in arguments))
            if damaged:
                (tmp_path / "my work/a/seed1/iter_2.pth").write_text("damaged")
        run_command(arguments)

    monkeypatch.setattr(command, "run_command", run)
    with pytest.raises(SystemExit, match="1 of 4 runs failed: a, seed 1") if damaged else nullcontext():
        sweep("--seeds", "0", "1", definition=SHORT + "arms = {'a': {}, 'b': {'optim_wrapper.optimizer.lr': 0.1}}")
    assert tests == [4, *[1] * 4 * damaged]
    assert [row["Seeds"] for row in rows("summary", tmp_path / "my work")] == [str(2 - damaged), "2"]
