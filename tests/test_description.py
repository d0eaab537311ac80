"""The one comparison of descriptions."""

import hashlib
import importlib
import io
import sys
import time

from mmseg_tapadl import description
from mmseg_tapadl.description import code_hashes, differences, file_hash


def test_a_difference_is_named_unless_it_may_differ_or_is_unknown():
    then = dict(config=dict(steps=[dict(size=(1, 2)), dict(size=3)], log=1, unset=None), photos="a")
    now = dict(config=dict(steps=[dict(size=[1, 2]), dict(size=4)], log=2, new=5), photos="b", labels="c")
    assert [str(each) for each in differences(then, now, ["*.log"])] == [
        "`steps.1.size` was 3 and is now 4",
        "`new` was unset and is now 5",
        "the images differ",
    ]


def test_code_covers_what_a_module_imports_from_beside_it(tmp_path, monkeypatch):
    files = {"own_head.py": "import json\nfrom own_parts.a import x", "own_parts/a.py": "from .b import x"}
    for name, text in {**files, "own_parts/b.py": "x = 1", "own_notes.py": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    importlib.import_module("own_head")
    cfg = dict(custom_imports=dict(imports=["own_head"]))
    before = code_hashes(cfg)
    (tmp_path / "own_notes.py").write_text("y = 2")
    assert code_hashes(cfg) == before
    (tmp_path / "own_parts/b.py").write_text("x = 2")
    assert code_hashes(cfg) != before


def test_a_file_is_read_once_by_one_rank_until_it_changes(tmp_path, monkeypatch):
    paths = [tmp_path / str(number) for number in range(40)]
    for path in paths:
        path.write_text(path.name)
    expected, opened, later = [hashlib.sha256(path.name.encode()).hexdigest() for path in paths], [], time.time() + 5

    def as_first_of_two_ranks(read, batches):
        return [read(batches[0]), dict(zip(batches[1], expected[len(batches[0]) :], strict=True))]

    monkeypatch.setattr(description.time, "time", lambda: later)
    monkeypatch.setattr(description, "map_over_ranks", as_first_of_two_ranks)
    monkeypatch.setattr(description, "open", lambda *args: opened.append(args[0]) or io.FileIO(args[0]), False)
    assert description.file_hashes(paths * 2, shared=True) == expected * 2
    assert list(map(file_hash, paths)) == expected and sorted(opened) == sorted(map(str, paths[:32]))
    paths[0].write_text("changed")
    assert file_hash(paths[0]) == hashlib.sha256(b"changed").hexdigest()
