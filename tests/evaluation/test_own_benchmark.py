"""A benchmark from outside the package, and the identity that keeps any benchmark's results apart."""

import re
import runpy
import sys
from dataclasses import dataclass, make_dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest

import mmseg_tapadl as mt
from mmseg_tapadl.benchmarks import table
from mmseg_tapadl.benchmarks.segmentation.clean import Clean
from mmseg_tapadl.cli import main
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import evaluate, paired_interval, published_rows, read_result
from mmseg_tapadl.evaluation.report import plots
from mmseg_tapadl.evaluation.report.parts import Picture
from tests import layouts, segmentors
from tests.reports import rows

TESTS = Path(__file__).parents[1]
SCRIPT = """
from mmseg_tapadl.benchmarks.segmentation.clean import Clean
from mmseg_tapadl.benchmarks.table import register

model = {model!r}
DIVISOR = {divisor}

def darken(image):
    return image {operator} DIVISOR

@register("dark")
class Dark(Clean):
    def photo(self, name, index):
        state = super().photo(name, index)
        return dict(state, img=darken(state["img"]))
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(table.BENCHMARKS, "segmentation", dict(table.BENCHMARKS["segmentation"]))
    layouts.cityscapes(Path("data/cityscapes"), dict(train=2, val=3))
    yield
    sys.modules.pop("dim", None)


def test_the_manuals_benchmark_goes_through_test_sweep_and_report(capsys, monkeypatch):
    manual = (TESTS.parent / "docs/how-to/python.md").read_text("utf-8")
    Path("dim.py").write_text(re.search(r'title="dim.py"\n(.*?)```', manual, re.DOTALL)[1])
    config, checkpoint = segmentors.files(Path())
    Path("my.py").write_text(f"_base_ = [{config!r}]\ncustom_imports = dict(imports=['dim'])")
    for light in "1", "0.1":
        main(["test", "--light", light, "my.py", checkpoint, "--benchmark", "dim", "--work-dir", "work"])
    assert re.search(r"\| half +\| pixel error \|", capsys.readouterr().out)
    entries = read_result("work")
    bright, dark = entries["dim+light=1.0"], entries["dim"]
    assert bright["mIoU"] == evaluate(config, checkpoint, "clean")["mIoU"] > dark["mIoU"] + 20
    assert dark["error"] == pytest.approx(100 - dark["aAcc"]) and dark["lower_is_better"] == ["error"]
    assert dark["resamples"]["lower"][0] != dark["resamples"]["upper"][0]
    with pytest.raises(InputError, match="differ in their light"):
        paired_interval(bright, dark)
    with pytest.raises(SystemExit, match="--light does not apply"):
        main(["test", "my.py", checkpoint, "--light", "1"])
    with pytest.raises(SystemExit, match="--light must be a number of at least 0"):
        main(["test", "my.py", checkpoint, "--benchmark", "dim", "--light", "much"])

    monkeypatch.setattr("mmseg_tapadl.workflows.sweep.summary.save_figure", lambda *_: None)
    for name in ("dots", "against_cost", "progress", "reliability"):
        monkeypatch.setattr(plots, name, lambda *_: Picture("data:,", ""))
    definition = f"""
config = {str(TESTS / "engine/tiny_segmentor.py")!r}
custom_imports = dict(imports=["dim"])
overrides = {{"train_cfg.max_iters": 2, "val_cfg": None}}
arms = dict(a={{}}, b={{"optim_wrapper.optimizer.lr": 0.5}})
seeds = [0]
benchmarks = [dict(benchmark="dim", light=0.5)]
"""
    Path("study.py").write_text(definition)
    main(["sweep", "study.py", "--work-dir", "study"])
    first, second = (read_result(f"study/{arm}/seed0")["dim"] for arm in "ab")
    assert first["settings"]["light"] == 0.5
    assert float(rows("summary", "study")[1]["dim pixel error difference"]) == second["error"] - first["error"]
    for light, jobs in ("0.5", 0), ("0.4", 2):
        Path("study.py").write_text(definition.replace("light=0.5", f"light={light}"))
        capsys.readouterr()
        main(["sweep", "study.py", "--work-dir", "study", "--print-commands"])
        assert capsys.readouterr().out.count(f"--light={light}") == jobs

    del table.BENCHMARKS["segmentation"]["dim"]  # a report needs nothing but the results
    main(["report", "study", "--all-tables"])
    assert "<h3>Pixel error by half</h3>" in Path("report.html").read_text("utf-8")
    upper = rows("1_difference_in_pixel_error_by_half")[0]
    assert [float(upper[f"b{end}"]) for end in ("", " low", " high")] == list(paired_interval(second, first, "upper"))


def test_an_edited_benchmark_is_scored_again_and_the_rest_of_its_script_does_not_count():
    model = segmentors.files(Path())

    def scored(folder="work", **changes):
        Path("script.py").write_text(SCRIPT.format(**dict(model="a", divisor=1, operator="//") | changes))
        runpy.run_path("script.py", run_name="__main__")
        return evaluate(*model, folder, "dark", quiet=True)

    first = scored()
    assert scored(divisor=16)["mIoU"] < first["mIoU"] - 20 and len(read_result("work")) == 1
    edited = scored(operator="%")
    assert edited["mIoU"] < first["mIoU"] - 20
    with pytest.raises(InputError, match="code was edited"):
        paired_interval(first, edited)
    assert paired_interval(first, scored("other", model="another")) == (0, 0, 0)


def test_a_users_benchmark_gets_no_published_rows():
    table.register("dark")(type("Dark", (Clean,), {}))
    for name, count in ("clean", 6), ("dark", 0):
        entry = evaluate(*segmentors.files(Path()), "work", name, quiet=True)
        entry["dataset"]["official"] = True
        assert len(published_rows(entry)) == count


def test_another_bit_depth_is_other_work():
    for path in Path("data").glob("*/leftImg8bit/val/*/*"):
        cv2.imwrite(str(path), cv2.imread(str(path)).astype(np.uint16) * 16)
    model = segmentors.files(Path())
    right, wrong = (evaluate(*model, "work", bit_depth=depth, quiet=True) for depth in (12, 16))
    assert right["mIoU"] > wrong["mIoU"] + 20 and len(read_result("work")) == 2
    with pytest.raises(InputError, match="bit depth"):
        paired_interval(right, wrong)
    cfg = segmentors.config()
    cfg.test_dataloader.dataset.bit_depth = 12
    assert paired_interval(right, evaluate(cfg, model[1], "other", quiet=True)) == (0, 0, 0)


def test_a_file_that_an_option_names_counts_by_its_content():
    @table.register("veiled")
    class Veiled(Clean):
        @dataclass(frozen=True)
        class Options(Clean.Options):
            veil: Path | None = None

        def photo(self, name, index):
            state = super().photo(name, index)
            return dict(state, img=state["img"] // int(self.options.veil.read_text()))

    scores = []
    for text in "19":
        Path("veil.txt").write_text(text)
        scores.append(mt.score(segmentors.files(Path())[1], "veiled", config=segmentors.config(), veil="veil.txt"))
    assert scores[0]["mIoU"] > scores[1]["mIoU"] + 20


def test_mistakes_in_a_benchmarks_options_are_named():
    def register(options):
        table.register("mine")(type("Mine", (Clean,), dict(Options=options)))

    with pytest.raises(InputError, match="needs the decorator"):
        register(type("Options", (Clean.Options,), dict(__annotations__=dict(light=float), light=1.0)))
    for field, message in (("key", str, ""), "`key` is already a flag"), (("table", dict, None), "must be a bool"):
        with pytest.raises(InputError, match=message):
            register(make_dataclass("Options", [field], bases=(Clean.Options,), frozen=True))
