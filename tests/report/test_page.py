import base64
import html
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from mmseg_tapadl.cli import main
from mmseg_tapadl.datasets.imagenet import synsets
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import evaluate, paired_interval, read_result
from mmseg_tapadl.evaluation.report import write_report
from tests import classifiers, layouts
from tests.reports import ENTRIES, FIXTURE, result, rows


def report(*results, **keywords):
    write_report(results, Path("report.html"), all_tables=True, **dict(overwrite=True) | keywords)
    return Path("report.html").read_text("utf-8")


def plot_texts(page):
    files = map(base64.b64decode, re.findall('src="data:image/svg\\+xml;base64,([^"]*)', page))
    return {node.text for file in files for node in ElementTree.fromstring(file).iterfind(".//{*}text")}


def test_one_model_on_three_benchmarks():
    main(["report", str(FIXTURE), "--all-tables", "--photos"])
    page = Path("report.html").read_text("utf-8")
    for heading in (
        "Corruption × severity",
        "Severity curves",
        "Drop in IoU by class",
        "mIoU by condition",
        "Provenance",
    ):
        assert f"<h3>{heading}</h3>" in page
    assert {address[:5] for address in re.findall('(?:src|href)="([^"]*)', page)} == {"data:", "#sect"}
    assert page.count('alt="prediction"') == sum(len(entry["worst"]) for entry in ENTRIES.values())
    assert {"severity", "mIoU, %", "ECE, %", "drop in IoU, %", "night"} <= plot_texts(page)

    entry, (row,) = ENTRIES["cityscapes-c"], rows("2_headline")
    assert [float(row[f"corrupted mIoU{end}"]) for end in ("", " low", " high")] == [
        entry["mIoU"],
        *entry["intervals"]["mIoU"],
    ]
    assert (row["Status"], rows("1_headline")[0]["Status"]) == ("measured, partial", "measured")
    assert float(rows("2_miou_by_corruption_and_severity")[1]["severity 3"]) == entry["sets"]["fog/3"]["mIoU"]
    for table, column, expected in (
        ("2_drop_in_iou_by_class", "Class", entry["class_drops"]),
        (
            "2_ece_by_corruption",
            "Corruption",
            {name: own["ECE"] for name, own in {"clean": entry["sets"]["clean"], **entry["corruptions"]}.items()},
        ),
    ):
        assert {row[column]: float(row["tiny (measured, partial)"]) for row in rows(table)} == expected
    assert {row["Condition"]: float(row["tiny"]) for row in rows("3_miou_by_condition")} == ENTRIES["acdc"][
        "conditions"
    ]
    assert "paper protocol" in (latex := Path("report_tables/2_headline.tex").read_text()) and "is partial" in latex


def test_differences_are_paired_and_judged(undrawn):
    data = dict(images=50, total_images=50)
    scores = ENTRIES["clean"]["resamples"]["mIoU"]
    shuffled = dict(mIoU=[scores[0] + 0.5, *scores[:0:-1]])
    folders = [
        result("base", dataset=data),
        result("up", gain=0.5, dataset=data),
        result("down", gain=-1, dataset=data),
    ]
    report(*folders, result("noisy", resamples=shuffled, dataset=data))
    assert [row["Verdict"] for row in rows("1_differences")] == ["better", "worse", "within noise"]
    expected = paired_interval(read_result("noisy")["clean"], read_result("base")["clean"])
    assert tuple(float(rows("1_differences")[2][f"Difference{end}"]) for end in ("", " low", " high")) == expected

    lower = dict(dataset=data, lower_is_better=["mIoU"])
    report(result("a", **lower), result("b", gain=1, **lower))
    assert rows("1_differences")[0]["Verdict"] == "worse"
    report(result("c"), result("d", gain=1))
    assert rows("1_differences")[0]["Verdict"] == "too few images"


def test_heat_maps_share_their_colours(undrawn):
    corruptions = ENTRIES["cityscapes-c"]["corruptions"]
    weaker = dict(shot_noise=corruptions["fog"])
    page = report(result("a", "cityscapes-c"), result("b", "cityscapes-c", corruptions=weaker))
    cells = re.findall(r'<td style="background:(#\w+)[^>]*>(.*?)<', page)
    assert cells[3:6] == cells[6:9] == cells[9:12] != cells[:3]
    assert float(cells[14][1].replace("−", "-")) == round(
        corruptions["fog"]["mIoU"] - corruptions["shot_noise"]["mIoU"], 1
    )


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, dict(dataset=dict(fingerprint="other")), "different images"),
        ({}, dict(dataset=dict(labels="other")), "labels differ"),
        ({}, dict(settings=dict(seed=1)), "their seed"),
        ({}, dict(settings=dict(channel_order="rgb")), "channel order"),
        ({}, dict(settings=dict(tta=True)), "test-time augmentation"),
        ({}, dict(protocol="severity-5"), "different protocols"),
        (*(dict(settings=dict(seed=None, stored=dict(root=root, library=None))) for root in "xy"), "stored copy"),
        (*(dict(settings=dict(reference=dict(name="r", weights_sha256=own))) for own in "xy"), "reference models"),
    ],
)
def test_other_settings_never_share_a_table(undrawn, first, second, reason):
    page = report(result("a", **first), result("b", **second))
    assert [[row["Model"] for row in rows(f"{number}_headline")] for number in (1, 2)] == [["a"], ["b"]]
    assert re.findall(rf"Not comparable with section (\d): [^<]*{reason}", page) == ["2", "1"]
    assert "Difference from" not in page


def test_another_precision_or_pipeline_is_pointed_out(undrawn):
    page = report(result("a"), result("b", settings=dict(amp=True, pipeline=[])))
    assert "These runs differ in precision and test pipeline" in page
    assert rows("1_headline")[1]["Status"] == "measured, AMP"


def test_published_rows_only_beside_the_same_benchmark(undrawn):
    official = dict(official=True, why_unofficial=None)
    report(result("whole", "cityscapes-c", dataset=official, partial=False))
    own, *quoted = rows("1_headline")
    assert own["Status"] == "measured" and all(
        row["Status"] == "published" and "(published)" in row["Model"] for row in quoted
    )
    assert [(row["corrupted mIoU"], row["clean mIoU"]) for row in quoted if "SegFormer" in row["Model"]] == [
        ("65.8", "82.4")
    ]
    assert "| FAN-B (published) | 67.3 | 82.2 |" in Path("report_tables/1_headline.md").read_text("utf-8")
    assert rows("1_miou_by_corruption")[1]["SegFormer-B5 (published)"] == "78.5"
    others = result("part", "cityscapes-c", dataset=official), result("own"), result("val", "acdc", dataset=official)
    assert "SegFormer" not in report(*others)


def test_namesakes_are_told_apart_and_repeats_dropped(undrawn):
    folders = [result(folder, name="fan") for folder in ("tap/seed0", "tap/seed1", "adl/seed0")]
    report(*folders, "./tap/seed0/results.json", result("copy", name="fan", model=dict(weights_sha256="tap/seed0")))
    labels = [row["Model"] for row in rows("1_headline")]
    assert len(set(labels)) == 4 and labels[1:3] == ["fan (tap/seed1)", "fan (adl/seed0)"]


def test_names_stay_text_in_the_page_and_its_plots(recwarn):
    name, odd = '=<b>"A&B"</b> {{ 7 * 7 }}', ["$\\nothing$ <i>", "道路\x07", "caf\udce9"]
    changes = dict(IoU=dict.fromkeys(odd, 50.0), title="<u>set</u>")
    page = report(result("a", name=name, **changes), result("b", **changes))
    assert name in html.unescape(page) and not re.search('<b>"A|<u>|<i>|\x07', page)
    assert {odd[0], "道路 ", "caf?", "multiply-adds, billions"} <= plot_texts(page)
    assert rows("1_headline")[0]["Model"] == f"'{name}"
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_undefined_scores_are_dashes(undrawn):
    sets = {name: dict(own, ECE=None) for name, own in ENTRIES["acdc"]["sets"].items()}
    page = report(result("a", "acdc", ECE=None, sets=sets, model=dict(multiply_adds=None, input_shape=None)))
    assert "ECE" not in page and not re.search(">(None|nan)<", page)
    assert rows("1_cost")[0]["Multiply-adds, billions"] == ""


def test_classification_benchmarks(undrawn):
    data = Path("data")
    for folder in ("val", *(f"c/{name}/{level}" for name in ("fog", "snow") for level in (1, 2))):
        classifiers.class_folders(data / folder, wrong=len(folder) % 3)
    classifiers.class_folders(data / "a", classifiers.SHARED)
    for wnid in classifiers.WNIDS:
        classifiers.video(data / "p/tilt" / wnid / "0.mp4", [0, 0, 1])
    runs = {
        "clean": dict(data_root=data),
        "corruptions": dict(data_root=data, corruptions=["contrast"], severities=[5]),
        "imagenet-c": dict(data_root=data / "c"),
        "imagenet-a": dict(data_root=data / "a"),
        "imagenet-r": dict(data_root=data / "a"),
        "imagenet-p": dict(data_root=data / "p"),
    }
    cfg = classifiers.config(None, allow_missing=True)
    model = classifiers.Reader(1000, [synsets().index(wnid) for wnid in classifiers.WNIDS])
    entries = {name: evaluate(cfg, model, "one", name, name="net", quiet=True, **own) for name, own in runs.items()}
    page = report("one", shutil.copytree("one", "two"))
    columns = "top-1", "corrupted top-1", "corrupted top-1", "top-1", "top-1", "mFP"
    for number, (entry, column) in enumerate(zip(entries.values(), columns, strict=True), 1):
        assert float(rows(f"{number}_headline")[1][column]) == entry[entry["headline"][0]]
        assert float(rows(f"{number}_differences")[0]["Difference"]) == 0
    column = "net (two) (measured, partial)"
    assert float(rows("6_flip_rate_by_perturbation")[0][column]) == entries["imagenet-p"]["perturbations"]["tilt"]["FR"]
    assert "Lower is better for mFP" in page and "Top-1 by class" in page


@pytest.mark.parametrize("count", [74, 75])
def test_the_first_releases_mce_is_shown_only_over_all_sets(undrawn, count):
    entry = ENTRIES["cityscapes-c"]
    sets = {f"set{number}": entry["sets"]["fog/3"] for number in range(count - len(entry["sets"]))}
    scores = {part: dict(mCE=entry[part]["mIoU"]) for part in ("resamples", "intervals")}
    corruptions = {name: dict(row, CE=50.0) for name, row in entry["corruptions"].items()}
    report(
        result("a", "cityscapes-c", headline=["mCE", "mIoU"], mCE=22.1, sets=sets, corruptions=corruptions, **scores)
    )
    assert ("mCE" in rows("1_headline")[0]) == Path("report_tables/1_ce_by_corruption.csv").exists() == (count == 75)


def attention(folder, **changes):
    layouts.save(np.zeros((4, 4, 3), np.uint8), Path(folder, "map.png"))
    table = dict(columns=["block", "entropy"], rows=[["<first>", 0.12345], ["last", None]])
    figures = [dict(file="map.png", title="Maps & more", caption="Of one row.")]
    record = dict(version=1, caption="On 3 photos.", table=table, figures=figures, ignored=True)
    Path(folder, "attention.json").write_text(json.dumps(record | changes))
    return folder


def test_attention_alone_and_found_in_a_result(undrawn):
    main(["report", "--attention", attention("maps")])
    page = Path("report.html").read_text("utf-8")
    picture = base64.b64encode(Path("maps/map.png").read_bytes()).decode()
    assert all(text in page for text in ("On 3 photos.", "&lt;first&gt;", ">0.123<", "Maps &amp; more", picture))
    page = report(result("a"), "b", attention=[attention("a/attention"), attention("b/attention")])
    assert re.findall("<h2>.*(Attention.*)</h2>", page) == ["Attention: a", "Attention: b"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(version=3), "format version 3"),
        (dict(table=dict(columns=["a"], rows=[[1, 2]])), "attention.json is damaged"),
        (dict(figures=[dict(file="../other/map.png", title="", caption="")]), "outside its folder"),
        (dict(figures=[dict(file="gone.png", title="", caption="")]), "gone.png is missing"),
        (dict(figures=[dict(file="attention.json", title="", caption="")]), "not a PNG"),
    ],
)
def test_a_damaged_attention_folder_is_named(changes, message):
    attention("other")
    with pytest.raises(InputError, match=message):
        report(attention=[attention("maps", **changes)])


def test_faults_leave_the_earlier_report(undrawn):
    page = report(result("a"))
    Path("mine.html").write_text("<p>Mine</p>")
    for arguments, message in (
        ([], "nothing to report"),
        (["nowhere"], "nowhere is missing"),
        (["a", "--out", "a/results.json"], "ends in .html"),
        (["a", result("b", IoU=[1])], "b.results.json is damaged"),
        (["a", result("c", worst=[1])], "`clean` of .*c.results.json"),
        ([result("d")], "differs in the results.*--overwrite"),
        (["a", "--out", "mine.html"], "mine.html exists"),
    ):
        with pytest.raises(SystemExit, match=message):
            main(["report", *arguments])
    assert Path("report.html").read_text("utf-8") == page and read_result("a")


def test_an_earlier_reports_tables_go_and_other_files_stay(undrawn):
    report(result("a"), result("b"))
    Path("report_tables/1_mine.csv").touch()
    report("a")
    assert not Path("report_tables/1_differences.csv").exists() and Path("report_tables/1_mine.csv").exists()


def test_a_result_can_be_added_and_an_edited_table_stops_the_report(undrawn):
    report(result("a"))
    report("a", result("b"), overwrite=False)
    Path("report_tables/main.tex").write_text("mine")
    with pytest.raises(InputError, match=r"main\.tex is in the way"):
        report("a")
    assert Path("report_tables/main.tex").read_text() == "mine"
