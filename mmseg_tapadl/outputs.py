"""Output files and folders. No command replaces or deletes the output of other work without `--overwrite`.

In a folder, new files gather in a hidden staging folder and then move into place. A record beside it says which work
they come from, and holds the checksum of each. A file that the user has added or edited is never replaced.
"""

import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

from mmseg_tapadl.description import digest
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import locked, versioned_json, write_json, writing_to

VERSION = 2
HIDDEN = ".mmseg-tapadl"


def check_output_file(path: str | Path, overwrite: bool) -> None:
    """Refuse to write a single file where one exists. Call this before the work."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Name a file for the output.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists. Choose another name for the output, or add --overwrite to replace it.")


class OutputFolder:
    """The files that one `command` writes into `path`, named by their path inside it with forward slashes.

    Args:
        work: what the files depend on, as plain data under names that an error can show, such as "the weights". The
            earlier files are of other work if a name that both have differs. A `set` differs only if it has shrunk.
        overwrite: delete the files of other work when the first new ones are published. Without it they are refused.
        job: tells apart the jobs that may fill the folder at the same time, such as two benchmarks.
        as_format_1: the forms of `work` that a record of format 1 may hold as one hash. The default is `work` itself.
    """

    def __init__(
        self,
        path: str | Path,
        command: str,
        work: Mapping[str, Any] | None = None,
        *,
        overwrite: bool = False,
        job: Any = None,
        as_format_1: Iterable[Any] = (),
    ) -> None:
        self.path, self.command, self._overwrite = Path(path), command, overwrite
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a folder for the output.")
        self._work = {name: _hashed(value) for name, value in (work or {}).items()}
        self._format_1 = [digest(form) for form in as_format_1 or [work]] if work else [None]
        self._record = self.path / HIDDEN / f"{command}.json"
        self.staging = self._record.with_name(f"{command}.{digest([self._work, job])[:16]}.partial")
        self.continues = False  # whether earlier files of this work lie here
        self._written: set[tuple[str, str | None]] = set()  # (name, checksum)
        self._read_record()

    def check(self, names: Iterable[str]) -> None:
        """Refuse if one of the user's files lies where one of `names` is to go. Call this before the work."""
        paths = {PurePath(name) for name in names}
        folders = {parent for path in paths for parent in path.parents}
        for path in sorted(paths | folders):
            target = self.path / path
            if os.path.lexists(target) and not (path in folders and target.is_dir()) and not self._owns(path):
                raise InputError(
                    f"{target} is in the way: `mmseg-tapadl {self.command}` has no record of it, or it was changed "
                    "since. Move it, or choose another folder for the output."
                )

    def require_untouched(self) -> None:
        """Refuse if the user has added or edited any file, where the files are of use only together."""
        for file in sorted(self.path.rglob("*")):
            name = file.relative_to(self.path)
            if file.is_file() and not name.parts[0].startswith(".") and not self._owns(name):
                raise InputError(
                    f"{file} was added or changed since `mmseg-tapadl {self.command}` ran, so {self.path} is not "
                    "replaced. Move that folder, or choose another folder for the output."
                )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield an empty folder. If the block succeeds, its files take the place of all earlier ones."""
        with self.exclusive() as staging:
            yield staging
            self.publish(outdated=lambda _: True)

    @contextmanager
    def exclusive(self) -> Iterator[Path]:
        """Keep other processes out, and yield an empty `staging`. What the block does not `publish` is discarded."""
        self.staging = self._record.with_suffix(".partial")
        busy = f"Another `mmseg-tapadl {self.command}` is writing to {self.path}. Wait, or choose another folder."
        with locked(self._record.with_suffix(".writing"), busy):
            self._read_record()
            shutil.rmtree(self.staging, ignore_errors=True)
            try:
                with writing_to(self.path):
                    self.staging.mkdir()
                yield self.staging
            finally:
                shutil.rmtree(self.staging, ignore_errors=True)

    def publish(self, outdated: Callable[[str], bool] | None = None, last: bool = True) -> None:
        """Add the files under `staging` to those of this work, and delete the earlier ones that are `outdated`.

        Any number of processes may fill `staging`, and it outlives a kill. It is removed if this call is the `last`.
        """
        with locked(self._record.with_suffix(".lock")), writing_to(self.path):
            work = self._read_record()
            staged = (file for file in self.staging.rglob("*") if file.is_file() and file.suffix != ".partial")
            new = {file.relative_to(self.staging).as_posix(): file_checksum(file) for file in staged}
            self.check(new)
            gone = {name for name, _ in self._written if not self.continues or (outdated and outdated(name))}
            for name in gone:
                self._remove(PurePath(name))
            kept = {(name, checksum) for name, checksum in self._written if name not in gone}
            self._write_record(work, kept | set(new.items()))  # a kill from here on leaves nothing unlisted
            for name in new:
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self.staging / name, self.path / name)
            self._write_record(work, {entry for entry in kept if entry[0] not in new} | set(new.items()))
            if last:
                shutil.rmtree(self.staging, ignore_errors=True)

    def _owns(self, name: PurePath) -> bool:
        checksum = file_checksum(self.path / name)
        return checksum is not None and (name.as_posix(), checksum) in self._written

    def _remove(self, name: PurePath) -> None:
        if self._owns(name):
            (self.path / name).unlink()
            with suppress(OSError):  # up to the first folder that holds more
                for parent in name.parents[:-1]:
                    (self.path / parent).rmdir()

    def _read_record(self) -> dict[str, Any]:
        """Refuse other work, and return the hashes of the work that the folder will hold."""
        if not self._record.exists():
            return self._work
        with versioned_json(self._record, VERSION, "Choose another folder for the output.") as record:
            self._written = {(name, checksum) for name, checksum in record["files"] if is_inside(name)}
            if record["version"] == 1:
                earlier = {}
                changed = [] if record["run"] in self._format_1 else ["its inputs or settings"]
            else:
                earlier = dict(record["work"])
                changed = [name for name in self._work if name in earlier and _differs(earlier[name], self._work[name])]
        in_use = any(os.path.lexists(self.path / name) for name, _ in self._written)
        if in_use and changed and not self._overwrite:
            raise InputError(
                f"{self.path} holds the output of an earlier `mmseg-tapadl {self.command}`, which differs in "
                f"{changed[0]}. Choose another folder for the output, or add --overwrite to delete all of that output."
            )
        self.continues = in_use and not changed
        return earlier | self._work if self.continues else self._work

    def _write_record(self, work: Mapping[str, Any], files: set[tuple[str, str | None]]) -> None:
        write_json(self._record, dict(version=VERSION, work=work, files=sorted(files)), indent=None)
        self._written, self.continues = files, True


def _hashed(value: Any) -> str | list[str]:
    """Only hashes are recorded, so that a folder gives away no path."""
    return sorted(map(digest, value)) if isinstance(value, set) else digest(value)


def _differs(earlier: str | list[str], present: str | list[str]) -> bool:
    return not set(earlier) <= set(present) if isinstance(present, list) else earlier != present


def is_inside(name: str) -> bool:
    """Whether a name that was read from a file stays below the folder that it is joined to."""
    return not PurePath(name).anchor and ".." not in PurePath(name).parts


def file_checksum(path: Path) -> str | None:
    """A file's size and CRC-32, or None for anything but a plain file."""
    if path.is_symlink() or not path.is_file():
        return None
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
        return f"{file.tell()}:{value:08x}"
