import base64
import json
import re
from pathlib import Path

import pytest

from mmseg_tapadl.evaluation.report import write_report
from mmseg_tapadl.evaluation.report.table import without_folders, without_homes
from tests.reports import ENTRIES, FIXTURE, result

pytestmark = pytest.mark.usefixtures("undrawn")


def everything():
    """The page, the files that can be saved from it, and the tables beside it."""
    page = Path("report.html").read_text("utf-8")
    saved = [base64.b64decode(text).decode() for text in re.findall('octet-stream;base64,([^"]*)', page)]
    return "\n".join([page, *saved, *(path.read_text("utf-8") for path in Path("report_tables").glob("[!.]*"))])


@pytest.mark.parametrize(
    "home",
    ["/home/someone", "/Users/first someone", r"C:\Users\someone", "/cluster/home/someone", "/scratch/someone/x"],
)
def test_no_path_names_a_user(home, tmp_path):
    pipeline = [dict(type="Own", table=f"{home}/tables/t.npy")]
    model = dict(config=f"{home}/work/my.py", checkpoint=f"{home}/last.pth")
    folder = result("a", dataset=dict(root=f"{home}/data"), model=model, settings=dict(pipeline=pipeline))
    write_report([tmp_path / folder], "report.html", all_tables=True)
    assert "someone" not in everything() and str(tmp_path) not in everything()
    assert "last.pth" in everything()


def test_homes_go_from_sentences_and_other_text_stays(monkeypatch):
    monkeypatch.setenv("HOME", "/net/someone")
    assert without_homes("See /net/someone/a.pth, or /root/b, in /home/x.") == "See ~/a.pth, or ~/b, in ~."
    assert without_folders("No '/scratch/someone/a.png' in /data/x/y.") == "No '.../a.png' in .../y."
    for text in "ViT-S/16", "data/home/night/1.png", "/rooted/a", "day / night":
        assert without_homes(text) == text


def test_photos_only_when_asked():
    Path("maps").mkdir()
    record = json.loads(FIXTURE.with_name("attention_v1.json").read_bytes())
    record["figures"].append(dict(file="new.png", title="", caption="", photo=True))
    Path("maps/attention.json").write_text(json.dumps(record))
    for figure in record["figures"]:
        Path("maps", figure["file"]).write_bytes(b"\x89PNG\r\n\x1a\n" + figure["file"].encode())

    def shown(**flags):
        write_report([FIXTURE], "report.html", ["maps"], **flags)
        found = re.findall('src="data:image/(?:png|jpeg);base64,([^"]*)', Path("report.html").read_text("utf-8"))
        return [base64.b64decode(text)[8:] for text in found]

    assert shown() == [b"maps.png", b"heads.png", b"stability.png", b"layers.png", b"branches.png"]
    assert ENTRIES["clean"]["worst"][0]["image"] in everything()
    worst = sum(len(entry["worst"]) for entry in ENTRIES.values())
    assert len(shown(photos=True)) == 3 * worst + len(record["figures"])
