"""The results and the sweep in scored_v2.tar.xz, which the release with format 2 wrote for the data of `layouts`."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

from mmseg_tapadl.benchmarks.iou import mean_iou
from mmseg_tapadl.cli import main
from mmseg_tapadl.datasets.imagenet import synsets
from mmseg_tapadl.evaluation import evaluate, paired_interval, read_result
from mmseg_tapadl.evaluation.report import plots
from mmseg_tapadl.evaluation.report.parts import Picture
from mmseg_tapadl.evaluation.scoring import why_stale
from mmseg_tapadl.evaluation.sets import read_set
from tests import classifiers, layouts, segmentors
from tests.reports import rows

FIXTURE = Path(__file__).parents[1] / "fixtures/scored_v2.tar.xz"
SETS = dict(corruptions=["fog", "contrast"], severities=[1, 3])


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(FIXTURE)
    layouts.cityscapes(Path("data/cityscapes"), dict(train=2, val=4))
    for name in ("dots", "curves", "against_cost", "reliability"):
        monkeypatch.setattr(plots, name, lambda *_: Picture("data:,", ""))


def test_they_open_whole_and_in_a_report():
    for folder in "segmentor", "classifier":
        stored = json.loads(Path(folder, "results.json").read_bytes())
        for key, entry in read_result(folder).items():
            changed = {name for name, value in stored[key].items() if entry[name] != value}
            assert changed <= {"description", "model", "dataset", "intervals"}
    entries = read_result("segmentor")
    assert (
        mean_iou(read_set(Path("segmentor", entries["clean"]["sets"]["clean"]["file"]))["counts"].sum(0))
        == entries["clean"]["mIoU"]
    )
    main(["report", "segmentor", "classifier", "--all-tables"])
    fog = entries["cityscapes-c"]["corruptions"]["fog"]
    assert float(rows("3_cd_by_corruption")[1]["tiny (measured, partial)"]) == fog["CD"]
    page = Path("report.html").read_text("utf-8")
    for heading in (
        "Attack × radius",
        "mIoU by condition",
        "Flip rate by perturbation",
        "Top-1 by class",
        "Reliability",
    ):
        assert f"<h3>{heading}</h3>" in page


def test_a_segmentors_results_pair_with_todays_and_share_their_table():
    layouts.acdc(Path("data/acdc"), splits=["val"])
    attack = dict(radii=[1, 8], steps=2, attacks=["pgd", "cospgd"], max_images=2)
    runs = [("clean", {}), ("acdc", {}), ("cityscapes-c", SETS), ("cityscapes-c", dict(SETS, protocol="quick"))]
    runs += [("adversarial", attack), ("clean", dict(max_images=2, tta=True))]
    earlier, model = read_result("segmentor"), segmentors.trained()
    # The weights that were scored. Another torch trains this model to other ones.
    model.load_state_dict(load_file(FIXTURE.with_name("scored_v2.safetensors")))
    for name, options in runs:
        today = evaluate(segmentors.config(), model, "today", name, quiet=True, **options)
        assert paired_interval(today, earlier[today["key"]]) == pytest.approx((0, 0, 0), abs=0.5)  # pixels near a tie
        if name != "cityscapes-c" or "protocol" in options:  # the other has a reference
            assert why_stale(earlier[today["key"]], segmentors.config(), None, name, **options) is None
    assert read_result("today").keys() == earlier.keys()
    main(["report", "segmentor", "today"])
    assert [row["Model"] for row in rows("main")] == ["tiny", "model"]


def test_a_classifiers_results_are_todays_and_are_replaced_by_them():
    data, earlier = Path("data/imagenet"), read_result("classifier")
    for folder in ("val", *(f"c/fog/{severity}" for severity in range(1, 6))):
        classifiers.class_folders(data / folder, wrong=len(folder) % 3 + 1)
    cfg = classifiers.config(None, allow_missing=True)
    model = classifiers.Reader(1000, [synsets().index(wnid) for wnid in classifiers.WNIDS])
    runs = {"clean": {}, "corruptions": dict(corruptions=["contrast"], severities=[5]), "imagenet-c": {}}
    for name, options in runs.items():
        root = data / "c" if name == "imagenet-c" else data
        today = evaluate(cfg, model, "classifier", name, data_root=root, quiet=True, **options)
        assert paired_interval(today, earlier[name]) == (0, 0, 0)
        assert (
            today["layout"].keys() == earlier[name]["layout"].keys()
            and today["resamples"] == earlier[name]["resamples"]
        )
    assert read_result("classifier").keys() == earlier.keys()


def test_an_entry_of_a_users_benchmark_with_other_metrics_opens():
    content = json.loads(Path("classifier/results.json").read_bytes())
    del content["clean"]["accuracy"]
    Path("classifier/results.json").write_text(json.dumps(content))
    assert read_result("classifier")["clean"]["layout"]["breakdowns"] == []


def test_the_sweep_gives_its_table_again():
    main(["report", "sweep"])
    for today, earlier in zip(rows("main"), rows("summary", "sweep"), strict=True):
        # Before Python 3.11, `statistics.stdev` may differ in the last bit.
        assert float(today.pop("clean mIoU sd")) == pytest.approx(float(earlier.pop("clean mIoU sd")), rel=1e-15)
        assert today == earlier
