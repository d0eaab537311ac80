"""Output folders and locks."""

import errno
import fcntl
import os
import signal
import time

import pytest

from mmseg_tapadl import files
from mmseg_tapadl.cli import main
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.outputs import HIDDEN, OutputFolder
from tests import layouts


def fill(folder, contents):
    for name, text in contents.items():
        with files.atomic_write(folder / name) as partial:
            partial.write_text(text)


def write(path, contents, command="predict", **keywords):
    with OutputFolder(path, command, **keywords).writing() as staging:
        fill(staging, contents)


def seen(path):
    found = [file for file in path.rglob("*") if file.is_file() and HIDDEN not in file.parts]
    return {file.relative_to(path).as_posix(): file.read_text() for file in found}


def add(path, contents, work, **keywords):
    folder = OutputFolder(path, "predict", work, **keywords)
    fill(folder.staging, contents)
    folder.publish()


def test_other_work_is_refused_and_deleted_only_on_request(tmp_path):
    fill(tmp_path, {"notes.txt": "mine"})
    write(tmp_path, {"table.md": "other"}, "report")
    add(tmp_path, {"a/1.png": "A", "b/edited.png": "A"}, {"the weights": "A"})
    add(tmp_path, {"c/2.png": "A"}, {"the weights": "A", "--seed": 0})
    (tmp_path / "b/edited.png").write_text("Z")
    for work, reason in ({"the weights": "B"}, "the weights"), ({"the weights": "A", "--seed": 1}, "--seed"):
        with pytest.raises(InputError, match=f"differs in {reason}.*--overwrite"):
            add(tmp_path, {"d/3.png": "B"}, work)
    assert len(seen(tmp_path)) == 5
    add(tmp_path, {"c/2.png": "B"}, {"the weights": "B"}, overwrite=True)
    assert seen(tmp_path) == {"notes.txt": "mine", "table.md": "other", "b/edited.png": "Z", "c/2.png": "B"}
    assert not (tmp_path / "a").exists()


def test_a_set_of_inputs_may_grow_but_not_shrink(tmp_path):
    write(tmp_path, {"old.md": "a"}, work={"the results": {"a"}})
    write(tmp_path, {"new.md": "a and b"}, work={"the results": {"a", "b"}})
    with pytest.raises(InputError, match="differs in the results"):
        write(tmp_path, {"new.md": "b"}, work={"the results": {"b"}})
    assert seen(tmp_path) == {"new.md": "a and b"}


def test_a_folder_that_the_user_has_emptied_is_free(tmp_path):
    add(tmp_path, {"1.png": "A"}, {"the weights": "A"})
    (tmp_path / "1.png").unlink()
    add(tmp_path, {"2.png": "B"}, {"the weights": "B"})
    assert seen(tmp_path) == {"2.png": "B"}


def test_of_two_models_that_start_together_the_second_to_finish_is_refused(tmp_path):
    late = OutputFolder(tmp_path, "predict", {"the weights": "B"})
    fill(late.staging, {"1.png": "B"})
    add(tmp_path, {"1.png": "A"}, {"the weights": "A"})
    with pytest.raises(InputError, match="differs in the weights"):
        late.publish()
    assert seen(tmp_path) == {"1.png": "A"}


@pytest.mark.parametrize("mine", ["a/1.png", "a", "a/1.png/inside"])
def test_a_users_file_in_the_way_is_refused_and_stays(tmp_path, mine):
    fill(tmp_path, {mine: "mine"})
    with pytest.raises(InputError, match="is in the way"):
        OutputFolder(tmp_path, "predict").check(["a/1.png"])
    with pytest.raises(InputError, match="is in the way"):
        write(tmp_path, {"0.png": "new", "a/1.png": "new"})
    assert seen(tmp_path) == {mine: "mine"}


def test_a_failed_run_changes_nothing(tmp_path):
    write(tmp_path, {"1.png": "old", "2.png": "old"})
    with pytest.raises(InputError, match=r"1\.png/x cannot be written"):
        write(tmp_path, {"1.png": "new", "1.png/x": "new"})
    assert seen(tmp_path) == {"1.png": "old", "2.png": "old"}


def test_a_killed_job_continues_and_jobs_share_a_folder(tmp_path):
    fill(OutputFolder(tmp_path, "predict", {"model": "A"}, job="acdc").staging, {"fog/1.png": "A"})
    assert not OutputFolder(tmp_path, "predict", {"model": "B"}, job="acdc").staging.exists()
    add(tmp_path, {"clean/1.png": "A"}, {"model": "A"}, job="clean")
    again = OutputFolder(tmp_path, "predict", {"model": "A"}, job="acdc")
    assert again.continues
    again.publish()
    assert seen(tmp_path).keys() == {"clean/1.png", "fog/1.png"}


def test_a_kill_while_files_move_leaves_them_all_ours(tmp_path, monkeypatch):
    write(tmp_path, {"1.png": "A", "2.png": "A"})

    def move_one(source, target):
        source.replace(target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("shutil.move", move_one)
        add(tmp_path, {"1.png": "B", "2.png": "B"}, {})
    write(tmp_path, {"3.png": "B"})
    assert seen(tmp_path) == {"3.png": "B"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot be read.*Do this"),
        ("", "damaged.*Do this"),
        ("[1]", "damaged.*Do this"),
        ("[" * 100_000, "damaged.*Do this"),
        ('{"version": true}', "damaged.*Do this"),
        ('{"version": 1}', "lacks 'rows'.*Do this"),
        ('{"version": 1, "rows": 3}', "damaged.*Do this"),
        ('{"version": 3, "rows": []}', "format version 3.*Upgrade"),
    ],
    ids=range(8),
)
def test_a_bad_json_file_is_named_with_the_cure(tmp_path, text, message):
    if text is not None:
        (tmp_path / "a.json").write_text(text)
    reading = files.versioned_json(tmp_path / "a.json", 2, "Do this.")
    with pytest.raises(InputError, match=rf"a\.json .*{message}"), reading as content:
        list(content["rows"])


@pytest.mark.parametrize("code", [None, errno.ENOSYS, errno.ENOLCK], ids=["locks", "ENOSYS", "ENOLCK"])
def test_a_lock_keeps_others_out_until_its_process_ends_whatever_its_workers_do(tmp_path, monkeypatch, code):
    def no_locks(*_):
        raise OSError(code, os.strerror(code))

    if code:
        monkeypatch.setattr(fcntl, "flock", no_locks)
        monkeypatch.setattr(files, "_LEASE", 1)
    reader, writer = os.pipe()
    if not (holder := os.fork()):
        try:
            with files.locked(tmp_path / ".lock", "busy"):
                if not os.fork():
                    os.write(writer, str(os.getpid()).encode())
                time.sleep(60)
        finally:
            os._exit(0)
    os.close(writer)
    worker = int(os.read(reader, 20))
    try:
        with pytest.raises(InputError, match="busy"), files.locked(tmp_path / ".lock", "busy"):
            pass
        os.kill(holder, signal.SIGKILL)
        os.waitpid(holder, 0)
        with files.locked(tmp_path / ".lock", "busy"):
            os.kill(worker, 0)
    finally:
        os.kill(worker, signal.SIGKILL)
        os.close(reader)


def test_augment_keeps_the_sheets_of_other_images(tmp_path):
    first, second = (
        ["augment", str(layouts.save(layouts.scene(name)[0], tmp_path / name)), "--out", str(tmp_path), "--draws", "1"]
        for name in ("a.png", "b.png")
    )
    main(first)
    main(first)
    with pytest.raises(SystemExit, match=r"differs in the images.*--overwrite"):
        main(second)
    assert [path.name for path in tmp_path.glob("*.jpg")] == ["000_a.jpg"]
    main([*second, "--overwrite"])
    assert [path.name for path in tmp_path.glob("*.jpg")] == ["000_b.jpg"]
