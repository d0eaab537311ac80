"""The GPU check at its small size, on whatever device there is. No time is judged."""

import json
import os
import time
import warnings

import pytest
import torch

from mmseg_tapadl.analysis.performance import profiling
from mmseg_tapadl.analysis.performance.measure import Row
from mmseg_tapadl.analysis.performance.tables import tables
from mmseg_tapadl.cli import main
from mmseg_tapadl.workflows.gpu_check import PARTS, run


def test_every_part_passes(tmp_path, capsys):
    main(["gpu-check", "--small", "--patience", "10", "--out", str(tmp_path / "check.json")])
    parts = json.loads((tmp_path / "check.json").read_text(encoding="utf-8"))["parts"]
    assert {name: part["status"] for name, part in parts.items()} == dict.fromkeys(PARTS, "passed")
    rows = {name: [Row(**row) for row in part["rows"]] for name, part in parts.items()}

    assert len(rows["kernels"]) == 9
    assert all(0 < row.value <= 1 for row in rows["kernels"])
    exact, mixed = ([row.value for row in rows[name]] for name in ("train", "train-amp"))
    assert len(exact) == len(mixed) == 3
    assert exact[0] != mixed[0] == pytest.approx(exact[0], rel=0.05)
    models = [("FAN + TAP + ADL", None), ("plain FAN", 1.15), ("stock SegFormer", 1.0)]
    for name, precisions in ("speed", 2), ("compiled", 1):
        timed = [(row.subject, row.target) for row in rows[name] if "step" in row.measure]
        assert timed == [model for model in models for _ in range(precisions)]
    assert [row.target for row in rows["speed"] if row.subject == "SDPA alone"] == [1.5, 1.5]
    assert (rows["profile"][0].subject, rows["profile"][0].value) == ("forward pass", 0)
    assert sum(row.unit == "%" for row in rows["profile"]) == 20
    assert "first ÷ this" in capsys.readouterr().out


def test_the_limits_leave_time_to_start_within_eight_minutes():
    assert sum(seconds for _, seconds in PARTS.values()) <= 8 * 60 - 20


def crash():
    yield Row("Before the crash", "kept", 1.0, "value")
    print("last words", flush=True)
    os._exit(9)


def hang():
    time.sleep(600)


def test_a_crash_or_a_hang_costs_no_other_part(tmp_path, monkeypatch):
    out, seen = tmp_path / "check.json", []
    parts = {
        "kernels": (lambda workers, scale: workers.run([hang]), 0.1),
        "train": (lambda workers, scale: workers.run([crash, hang]), 300),
        "speed": (lambda workers, scale: seen.append(json.loads(out.read_bytes())["parts"]), 1),
    }
    monkeypatch.setattr(run, "PARTS", parts)
    with pytest.raises(SystemExit, match=r"did not pass: kernels, train\."):
        main(["gpu-check", "--out", str(out)])
    [earlier] = seen
    assert [part["status"] for part in earlier.values()] == ["out of time", "failed"]
    assert "last words\nA process exited with 9" in earlier["train"]["error"]
    assert earlier["train"]["rows"][0]["subject"] == "kept"
    with pytest.raises(SystemExit, match="--overwrite"):
        main(["gpu-check", "--out", str(out)])


def test_a_target_is_judged_on_the_ratio():
    times = [("ours", 110.0, None), ("quick", 100.0, 1.0), ("nearly as quick", 100.0, 1.15)]
    [table] = tables([Row("Step", name, ms, "ms", (ms,), target) for name, ms, target in times], judged=True)
    assert [line.split("|")[-2].strip() for line in table.splitlines()[3:6]] == ["", "≤ 1.0, MISSED", "≤ 1.15, met"]


def test_reading_a_value_counts_as_a_synchronisation():
    x, index = torch.arange(4.0), torch.arange(2)
    with profiling.synchronisations(x.device) as places:
        x[index].sum().item(), x[x > 1]
    assert places.total() == 2


def test_cudas_warnings_are_counted_by_their_line(monkeypatch):
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda mode: warnings.warn("a prototype", stacklevel=1))
    with profiling.synchronisations(torch.device("cuda")) as places:
        for _ in range(2):
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
    [(place, count)] = places.items()
    assert (place.partition(":")[0], count) == ("workflows/test_gpu_check.py", 2)
