import pytest

from mmseg_tapadl.datasets.search import describe_left_out, walk
from mmseg_tapadl.errors import InputError
from tests.exporters import write


def test_walk_follows_links_once_and_stops_at_a_broken_one(tmp_path):
    for name in ("data/b/1.png", "data/a.txt", "data/.hidden/2.png", "disk/3.png"):
        write(tmp_path / name, "")
    (tmp_path / "data/b/loop").symlink_to(tmp_path / "data")
    (tmp_path / "data/linked").symlink_to(tmp_path / "disk")
    assert walk(tmp_path / "data") == ["a.txt", "b/1.png", "linked/3.png"]
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    with pytest.raises(InputError, match="linked cannot be read"):
        walk(tmp_path / "data")


def test_files_that_are_left_out_are_all_counted():
    text = describe_left_out([*(f"{n}/notes.txt" for n in range(8)), "x/a.png", "x/b.png"])
    assert text.startswith("Left out 10 files: x/a.png and 1 more beside it; 0/notes.txt;")
    assert (text.endswith("; 3 others."), describe_left_out([])) == (True, "")
