import errno
import os
import shutil
from pathlib import Path

import pytest
import torch
from mmengine.runner import Runner
from mmengine.visualization import LocalVisBackend
from mmseg.apis import init_model

from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.evaluation.metric import ExactIoUMetric
from tests.engine.runs import ROOT, SEGMENTOR, load, names, scalars, train


def test_checkpoint_is_versioned_and_plain(finished):
    assert names(finished)[1:] == ["iter_6.pth", "iter_8.pth"]
    for name in names(finished):
        meta = load(finished / name)["meta"]
        assert meta["format_version"] == 3
        assert meta["dataset_meta"]["classes"][0] == "road"


def test_checkpoint_of_format_1_still_resumes(streets, tmp_path):
    shutil.copy(ROOT / "tests/fixtures/checkpoint_v1.pth", tmp_path / "iter_6.pth")
    assert train(SEGMENTOR, streets, tmp_path, "--resume") == 0
    assert [line["step"] for line in scalars(tmp_path) if "lr" in line] == [7, 8]
    assert load(tmp_path / "iter_8.pth")["optimizer"]["state"][0]["step"] == 8


def test_newer_format_is_refused_and_not_passed_over(streets, copied):
    checkpoint = load(copied / "iter_8.pth")
    checkpoint["meta"]["format_version"] = 4
    torch.save(checkpoint, copied / "iter_8.pth")
    assert "newer mmseg_tapadl" in train(SEGMENTOR, streets, copied, "--resume")


def test_stock_tools_read_our_checkpoints(streets, finished, tmp_path):
    model = init_model(str(SEGMENTOR), str(finished / "iter_8.pth"), device="cpu")
    torch.testing.assert_close(model.state_dict(), load(finished / "iter_8.pth")["state_dict"], rtol=0, atol=0)
    assert model.dataset_meta["classes"][13] == "car"

    cfg = load_config(SEGMENTOR, dict(work_dir=str(tmp_path), load_from=str(finished / "iter_6.pth"), resume=True))
    set_data_root(cfg, streets)
    cfg.train_dataloader.persistent_workers = False
    cfg.experiment_name = "stock"
    Runner.from_cfg(cfg).train()
    rates = [[line["lr"] for line in scalars(work) if "lr" in line] for work in (tmp_path, finished)]
    assert rates[0] == rates[1][6:]


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("how", [["--resume"], ["--cfg-options", "load_from=FILE"]])
@pytest.mark.parametrize("code", ["config text", "pickle"])
def test_no_code_runs_from_a_checkpoint(code, how, streets, copied, tmp_path):
    trace, file = tmp_path / "it ran", copied / "iter_8.pth"
    checkpoint = load(file)
    if code == "pickle":
        checkpoint["meta"]["note"] = MakesFolder(trace)
    else:
        text = f"__import__('os').mkdir({str(trace)!r})"
        checkpoint["meta"].update(cfg=text, config=text)
        checkpoint["message_hub"]["runtime_info"]["cfg"] = text
    torch.save(checkpoint, file)
    work = copied if how == ["--resume"] else tmp_path / "new"
    weights = shutil.copy(file, tmp_path / "weights.pth")
    assert train(SEGMENTOR, streets, work, *(part.replace("FILE", str(weights)) for part in how)) == 0
    assert not trace.exists()


def test_fresh_run_leaves_an_earlier_one_alone(streets, copied):
    before = {path: path.read_bytes() for path in copied.glob("*") if path.is_file()}
    assert "--resume" in train(SEGMENTOR, streets, copied, options=["optim_wrapper.optimizer.lr=1"])
    assert {path: path.read_bytes() for path in copied.glob("*") if path.is_file()} == before


def test_best_checkpoint_survives_a_resume_and_a_move(streets, tmp_path, monkeypatch):
    scores = iter([10, 30, 20, 25, 40, 35])
    monkeypatch.setattr(ExactIoUMetric, "evaluate", lambda self, size: {"mIoU": next(scores)})
    often, first, second = ["train_cfg.val_interval=1", "train_cfg.max_iters=6"], tmp_path / "a", tmp_path / "b"
    assert train(SEGMENTOR, streets, first, options=often, what="crash", step=3) == "crashed"
    first.rename(second)
    assert train(SEGMENTOR, streets, second, "--resume", options=often, what="crash", step=5) == "crashed"
    assert names(second) == ["best_mIoU_iter_2.pth", "iter_2.pth", "iter_4.pth"]
    assert train(SEGMENTOR, streets, second, "--resume", options=often) == 0
    assert names(second) == ["best_mIoU_iter_5.pth", "iter_4.pth", "iter_6.pth"]
    assert load(second / "best_mIoU_iter_5.pth")["meta"]["best"].items() >= {"metric": "mIoU", "score": 40}.items()


def test_checkpoint_hook_settings_apply(streets, tmp_path, capsys):
    settings = dict(out_dir=tmp_path / "out", filename_tmpl="'step{:03d}.pt'", save_best=None, max_keep_ckpts=1)
    options = [f"default_hooks.checkpoint.{key}={value}" for key, value in settings.items()]
    assert train(SEGMENTOR, streets, tmp_path / "run", options=options, what="crash", step=4) == "crashed"
    assert train(SEGMENTOR, streets, tmp_path / "run", "--resume", options=options) == 0
    assert [path.name for path in (tmp_path / "out/run").glob("*.pt")] == ["step008.pt"]
    config, checkpoint, _, folder = map(Path, capsys.readouterr().out.split()[-4:])  # of the suggested command
    assert config.is_file() and checkpoint.name == "step008.pt" and folder.samefile(tmp_path / "run")
    assert [line["step"] for line in scalars(tmp_path / "run") if "lr" in line] == [1, 2, 3, 3, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(("what", "message"), [("nan_loss", "loss is not finite"), ("nan_gradient", "weights are not")])
def test_non_finite_step_never_replaces_the_last_checkpoint(what, message, streets, tmp_path):
    only_one = ["default_hooks.checkpoint.max_keep_ckpts=1"]
    said = train(SEGMENTOR, streets, tmp_path, options=only_one, what=what, step=4)
    assert message in said
    assert "step 4" in said
    assert names(tmp_path) == ["iter_2.pth"]
    assert all(value.isfinite().all() for value in load(tmp_path / "iter_2.pth")["state_dict"].values())


def test_full_disk_while_logging_is_named(streets, tmp_path, monkeypatch):
    def refuse(*args):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(LocalVisBackend, "_dump", refuse)
    assert f"The disk of {Path(tmp_path)} is full" in train(SEGMENTOR, streets, tmp_path)
