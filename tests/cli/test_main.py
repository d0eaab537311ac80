"""How any command starts and ends."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from mmseg_tapadl import __version__
from mmseg_tapadl.benchmarks.identity import is_ours
from mmseg_tapadl.benchmarks.table import BENCHMARKS
from mmseg_tapadl.cli import COMMANDS, doctor, main
from mmseg_tapadl.errors import InputError


def test_ctrl_c_shows_no_traceback(monkeypatch, capsys):
    def interrupted(args):
        raise KeyboardInterrupt

    monkeypatch.setattr(doctor, "run", interrupted)
    with pytest.raises(SystemExit, match="130"):
        main(["doctor"])
    assert capsys.readouterr().err == "mmseg-tapadl doctor: interrupted\n"


def test_a_full_gpu_is_a_plain_message(monkeypatch):
    def exhausted(args):
        raise torch.OutOfMemoryError("Tried to allocate 2.00 GiB.")

    monkeypatch.setattr(doctor, "run", exhausted)
    with pytest.raises(SystemExit, match=r"(?s)ran out of memory\. Use a smaller batch.*2\.00 GiB"):
        main(["doctor"])


def damaged(batch):
    raise InputError("a.png is damaged.")


def test_a_loader_workers_error_is_a_plain_message(monkeypatch):
    monkeypatch.setattr(doctor, "run", lambda args: list(DataLoader([0], num_workers=1, collate_fn=damaged)))
    with pytest.raises(SystemExit) as stop:
        main(["doctor"])
    assert stop.value.code == "mmseg-tapadl doctor: error: a.png is damaged."


@pytest.mark.parametrize("words", [[], ["nonesuch"], ["train", "config.py", "--local_rank=0"]])
def test_what_is_no_command_or_flag_gets_the_usage(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert "usage:" in capsys.readouterr().err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_prints_its_help(command, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([command, "--help"])
    assert "--debug" in capsys.readouterr().out


@pytest.mark.parametrize(
    "words, code, answer",
    [
        ([Path(sys.executable).with_name("mmseg-tapadl"), "--help"], 0, "Score and compare"),
        ([Path(sys.executable).with_name("mmseg-tapadl"), "trian"], 2, "invalid choice"),
        (["-m", "mmseg_tapadl.cli", "--version"], 0, __version__),
    ],
)
def test_the_overview_answers_without_torch(words, code, answer):
    command = [sys.executable, "-X", "importtime", *words]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == code and answer in finished.stdout + finished.stderr
    assert " mmseg_tapadl.version\n" in finished.stderr and " torch\n" not in finished.stderr


def test_the_reference_of_the_commands_is_current(monkeypatch):
    for task, makers in BENCHMARKS.items():  # other tests register benchmarks
        monkeypatch.setitem(BENCHMARKS, task, {name: maker for name, maker in makers.items() if is_ours(maker.func)})
    script = runpy.run_path(str(Path(__file__).parents[2] / "dev/command_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "Run dev/command_reference.py."
