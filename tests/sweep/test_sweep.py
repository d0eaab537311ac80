import csv
import shlex
import statistics

import pytest
from mmengine.config import Config

from mmseg_tapadl.config import CONFIGS
from mmseg_tapadl.evaluation import read_result
from mmseg_tapadl.workflows.sweep.definition import read_sweep
from tests.sweep.conftest import SHORT, TINY


def test_a_sweep_trains_scores_summarises_and_skips_what_is_finished(sweep, tmp_path):
    definition = """
overrides = {"train_cfg.max_iters": 2, "val_cfg": None}
arms = {"plain": {}, "=with $TAP$": {"model.type": "TapAdlEncoderDecoder", "model.tap": dict(num_branches=2)}}
seeds = [0, 1]
"""
    printed, work = sweep(definition=definition), tmp_path / "my work"
    scores = [read_result(work / f"plain/seed{seed}")["clean"] for seed in (0, 1)]
    assert scores[0]["model"]["weights_sha256"] != scores[1]["model"]["weights_sha256"]
    values = [entry["mIoU"] for entry in scores]
    assert f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}" in printed
    rows = list(csv.reader((work / "runs.csv").read_text(encoding="utf-8-sig").splitlines()))
    others = [read_result(work / f"=with_tap/seed{seed}")["clean"]["mIoU"] for seed in (0, 1)]
    assert len({*values, *others}) == 4
    assert rows[1:] == [
        [arm, str(seed), str(own[seed])]
        for seed in (0, 1)
        for arm, own in (("plain", values), ("'=with $TAP$", others))
    ]
    starts = [(work / f"summary.{suffix}").read_bytes()[:5] for suffix in ("png", "pdf", "svg")]
    assert starts == [b"\x89PNG\r", b"%PDF-", b"<?xml"]

    for path in work.glob("plain/*/*.pth"):
        path.unlink()
    assert sweep("--print-commands", definition=definition) == ""
    assert "Iter(train)" not in sweep(definition=definition)
    with pytest.raises(SystemExit, match=r"`optim_wrapper\.optimizer\.lr` was 0.02 and is now 0.5"):
        sweep("--cfg-options", "optim_wrapper.optimizer.lr=0.5", definition=definition)

    more = definition + 'attention = dict(corruption="contrast", no_masks=True)\nbenchmarks = ["clean"]'
    lines = sweep("--print-commands", "--seeds", "0", definition=more).splitlines()
    assert [[step.split()[1] for step in line.split(" && ")] for line in lines] == [
        ["train", "test", "attention"],
        ["attention"],
    ]
    assert "attention stability" in sweep("--seeds", "0", "--arm", "=with $TAP$", definition=more)
    assert sweep("--print-commands", "--seeds", "0", "--arm", "=with $TAP$", definition=more) == ""
    fewer = definition + "options = dict(max_images=1)"
    assert "--max-images=1" in sweep("--print-commands", "--seeds", "1", "--arm", "=with $TAP$", definition=fewer)


def test_arms_on_the_command_line_print_as_safe_commands(sweep, tmp_path):
    arms = ["--arm", "a; $(b)", "optim_wrapper.optimizer.lr=0.5", "--arm", "same"]
    lines = sweep(*arms, "--seeds", "7", "--print-commands", "srun -n 8", "--launcher", "slurm").splitlines()
    train, test = map(shlex.split, lines[0].split(" && "))
    assert len(lines) == 2
    assert train[:5] == ["srun", "-n", "8", "mmseg-tapadl", "train"]
    assert {"--name=a; $(b)", str(tmp_path / "my work/a_b/seed7/iter_8.pth"), "slurm"} <= set(test)
    cfg = Config.fromfile(train[5])
    assert (cfg.optim_wrapper.optimizer.lr, cfg.randomness.seed) == (0.5, 7)
    assert not list(tmp_path.rglob("*.pth"))


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("", "defines no `arms`"),
        ("arms = ['a']", "`arms` must map"),
        ("arms = dict(a={})\nseed = [1]", "Did you mean `seeds`"),
        ("arms = dict(a={})\nseeds = [1, 1]", "different whole numbers"),
        ("arms = dict(a={'modle.tap': None})", "no setting `modle`"),
        ("arms = dict(a=dict(tap=None))", "no setting `tap`"),
        ("arms = {'a': {}, 'b': {}, 'a': {'val_cfg': None}}", "line 2: 'a' is given twice"),
        ("arms = {'a': {'val_cfg': {}, 'val_cfg': None}}", "'val_cfg' is given twice"),
        ("rates = [0.1, 0.12]\narms = {f'lr={lr:.1f}': {} for lr in rates}", "'lr=0.1' is given twice"),
        ("more = {'1': {}}\narms = {1: {}, **more}", "'1' is given twice"),
        ("arms = dict(a={})\nbaseline = 'b'", "baseline='b' is unknown"),
        ("arms = dict(a={}, b={'train_cfg.val_interval': 0})", "arm b: .*val_interval"),
        ("arms = dict(a={})\nstages = dict(first={})", "Nothing uses the stage first"),
        ("arms = dict(a={'load_from': '{first}'})", "no stage of that name"),
        ("arms = dict(a={'stages.first.val_cfg': None})", "names no setting of a stage"),
        ("arms = dict(a={})\nattention = True", "`attention` must be a dict"),
        ("arms = dict(a={})\nbenchmarks = ['imagenet-c']", "not a benchmark for segmentation"),
        ("arms = dict(a={})\nbenchmarks = [dict(benchmark='acdc', data_root='nowhere')]", "nowhere"),
        ("arms = {'a b': {}, 'A_b': {}}", "share the folder"),
        ("arms = dict(a={})\nbenchmarks = ['clean', dict(split='test')]", "`key` of its own"),
        ("arms = dict(a={})\nbenchmarks = ['acdcc']", "acdcc"),
        ("arms = dict(a={})\noptions = dict(images=3)", "images"),
    ],
)
def test_mistakes_are_named_before_anything_trains(sweep, tmp_path, definition, message):
    with pytest.raises(SystemExit, match=message):
        sweep(definition=definition)
    assert not (tmp_path / "my work").exists()


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("sweeps/*.py")), ids=lambda path: path.stem)
def test_the_arms_of_a_shipped_sweep_differ(path):
    arms = [repr(cfg.to_dict()) for cfg in read_sweep(path.stem).arms.values()]
    assert len(set(arms)) == len(arms) > 1


def test_every_arm_gets_the_shared_overrides_and_keeps_its_own(tmp_path):
    (tmp_path / "mine.py").write_text(
        f"config = {TINY!r}\noverrides = dict(optim_wrapper=dict(_delete_=True, optimizer=dict(type='SGD')))\n"
        "arms = {'a': {}, 'b': {'model.backbone.drop_rate': 0.5}}\n"
        "benchmarks = ['corruptions']\noptions = dict(severities=3)"
    )
    sweep = read_sweep(str(tmp_path / "mine.py"), {"a": {}, "b": {"train_cfg.max_iters": 3}})
    assert [cfg.optim_wrapper for cfg in sweep.arms.values()] == [dict(optimizer=dict(type="SGD"))] * 2
    assert (sweep.arms["b"].model.backbone.drop_rate, sweep.arms["b"].train_cfg.max_iters) == (0.5, 3)
    assert sweep.benchmarks == dict(corruptions=("corruptions", dict(severities=(3,))))


def test_a_quick_estimate_has_a_key_and_columns_of_its_own(sweep, tmp_path, undrawn):
    quick = 'benchmarks = [dict(benchmark="corruptions", protocol="quick", corruptions="fog", severities=1)]'
    sweep(definition=SHORT + f"arms = dict(a={{}})\n{quick}")
    assert "corruptions+protocol=quick estimated mIoU" in (tmp_path / "my work/runs.csv").read_text("utf-8")
    assert sweep("--print-commands", definition=SHORT + f"arms = dict(a={{}})\n{quick}") == ""


def test_each_run_keeps_its_own_pictures(sweep, tmp_path):
    definition = SHORT + f"arms = dict(a={{}}, b={{}})\noptions = dict(show_dir={str(tmp_path / 'shown')!r})"
    printed = sweep("--print-commands", definition=definition)
    assert all(f"--show-dir={tmp_path / 'shown' / arm / 'seed0/clean'}" in printed for arm in "ab")


def test_an_override_is_no_name_for_an_arm(sweep):
    with pytest.raises(SystemExit, match="--arm NAME KEY=VALUE"):
        sweep("--arm", "model.tap=None")
