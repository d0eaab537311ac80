import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from mmseg_tapadl.evaluation.report import write_report
from mmseg_tapadl.evaluation.report.training import read_curves
from tests.reports import result, rows

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
CLASSES = ["road", "car", "sky"]
CONFUSION = dict(
    dataset=dict(classes=CLASSES),
    confusion=[[90, 10, 0], [30, 10, 0], [0, 0, 0]],
    precision=dict(road=75.0, car=50.0, sky=None),
    recall=dict(road=90.0, car=25.0, sky=None),
)


def photos(*scores):
    return dict(image=["=a.png", "b.png", "c.png", "d.png"], condition=["day", "day", "night", "night"], mIoU=scores)


def log(folder, *lines):
    Path(folder, "vis_data").mkdir(parents=True)
    Path(folder, "vis_data/scalars.json").write_text("".join(f"{json.dumps(line)}\n" for line in lines) + '{"lo')


def test_the_confusion_matrix(undrawn):
    write_report([result("a", **CONFUSION)], "report.html")
    car = rows("1_confusion")[1]
    assert list(car.values()) == ["a", "car", "50.0", "25.0", "30", "10", "0"]
    matrix = Path("report.html").read_text("utf-8").partition("label ↓")[2].partition("</table>")[0]
    assert re.findall(r"<td[^>]*>(.*?)</td>", matrix) == ["90", "10", "90", "75", "25", "25", "75", "50", ""]


def test_each_photo_and_where_each_model_wins(undrawn):
    folders = result("a", photos=photos(50.0, 60.0, 70.0, None)), result("b", photos=photos(51.0, 40.0, 75.0, None))
    write_report(folders, "report.html", all_tables=True)
    assert rows("1_photos")[0] == {"Image": "'=a.png", "Condition": "day", "a mIoU": "50.0", "b mIoU": "51.0"}
    assert len(rows("1_photos")) == 4
    assert [(row["Images where b wins most"], row["Difference"]) for row in rows("1_wins_2")] == [
        ("c.png", "5.0"),
        ("'=a.png", "1.0"),
    ]
    assert [list(row.values()) for row in rows("1_losses_2")] == [["b.png", "60.0", "40.0", "20.0"]]


def test_a_resumed_log_replaces_the_steps_that_it_repeats():
    log("work/1", *(dict(step=step, loss=1.0) for step in (10, 20, 30, 40)), {"step": 1, "accuracy/top1": 5.0})
    log("work/2", dict(step=30, loss=0.5), {"step": 1, "accuracy/top1": 7.0})
    assert read_curves(Path("work")) == {"loss": {10: 1.0, 20: 1.0, 30: 0.5}, "validation accuracy/top1": {30: 7.0}}


def test_curves_are_those_of_the_scored_checkpoint(undrawn):
    log("a/1", dict(step=1, loss=1.0))
    for training, shown in (dict(folder="../a"), True), (dict(seed=0), False):
        write_report([result("a", training=training, model=dict(checkpoint="iter_1.pth"))], "report.html")
        assert ("Training curves" in Path("report.html").read_text("utf-8")) == shown


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")
def test_the_page_in_a_browser(tmp_path):
    """A frame lets a script look at the page as it is, with its own policy against scripts, at a phone's width."""
    log("a/1", dict(step=1, loss=1.0), dict(step=2, loss=0.5))
    name = "<script>document.title = 'ran'</script>"
    folders = [
        result("a", **CONFUSION, photos=photos(1.0, 2.0, 3.0, 4.0), training=dict(folder=".")),
        result("b", name=name, gain=1, **CONFUSION, photos=photos(4.0, 3.0, 2.0, 1.0)),
    ]
    write_report(folders, "report.html", photos=True)
    Path("frame.html").write_text(
        """<iframe src="report.html" width="400" onload="
        const page = this.contentDocument, root = page.documentElement;
        document.body.textContent = JSON.stringify({
            images: [...page.images].map(image => image.naturalWidth > 0),
            overflow: root.scrollWidth - root.clientWidth,
            scripts: page.scripts.length,
            models: [...page.querySelectorAll('#overview tbody td:first-child')].map(cell => cell.innerText.length),
            headings: [...page.querySelectorAll('h2, h3')].filter(h => h.offsetHeight).map(h => h.innerText),
        })"></iframe>"""
    )
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    flags = ["--headless", *quiet.split(), "--disable-sync", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "frame.html").as_uri()]
    page = subprocess.run(command, check=True, capture_output=True, timeout=300).stdout.decode()
    seen = json.loads(re.search("<body>(.*)</body>", page, re.DOTALL)[1])
    assert len(seen["images"]) > 12 and all(seen["images"])
    assert (seen["overflow"], seen["scripts"], seen["models"]) == (0, 0, [1, len(name)])
    assert {"Models by benchmarks", "Confusion matrix of a", "Training curves"} <= set(seen["headings"])
