"""Atomic writes, versioned JSON files, and locks between processes."""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from mmseg_tapadl.errors import InputError

_MAX_JSON_MIB = 256
_LEASE = 30  # seconds without a sign of life, after which a holder on a disk without locks counts as killed


class WriteError(InputError):
    """An output cannot be written, whatever the input."""


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn the system's errors, which seldom name a file, into a plain one that names `path`."""
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"{path} cannot be written: {error.strerror or error}. Check the path, its permissions and the free space."
        ) from error


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a hidden `.*.partial` path to write to, which replaces `path` if the block succeeds."""
    path = Path(path)
    partial = path.with_name(f".{path.name[-50:]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def write_json(path: str | Path, content: Any, indent: int | None = 1) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(content, indent=indent) + "\n", encoding="ascii")


@contextmanager
def versioned_json(
    path: str | Path, newest: int, cure: str, text: str | bytes | None = None
) -> Iterator[dict[str, Any]]:
    """Yield a JSON object whose `version` is from 1 to `newest`. `text` is the JSON, where `path` only embeds it.

    Take the object apart inside the block. A missing key or a wrong type there, or a `ValueError` that the block
    raises, becomes an `InputError` that calls the file damaged and ends with `cure`.
    """
    if text is None:
        try:
            if Path(path).stat().st_size > _MAX_JSON_MIB * 2**20:
                raise InputError(f"{path} is larger than the limit of {_MAX_JSON_MIB} MiB. {cure}")
            text = Path(path).read_bytes()
        except OSError as error:
            raise InputError(f"{path} cannot be read ({error.strerror}). {cure}") from None
    try:
        content = json.loads(text)
        version = content["version"]
        if type(version) is not int or version < 1:
            raise ValueError(f"its version is {version!r:.20}")
        if version > newest:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to {newest}. Upgrade mmseg-tapadl."
            )
        yield content
    except InputError:
        raise
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged, or is another program's file ({reason}). {cure}") from None


@contextmanager
def locked(path: Path, busy: str | None = None) -> Iterator[None]:
    """Hold the lock file `path`. If another process holds it, wait, or raise `busy` where that is given.

    The lock ends with its process, and forked workers do not share it. On a disk without locks it is a lease that
    the holder renews, so there it takes up to half a minute to tell a living holder from a killed one.
    """
    with ExitStack() as stack:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                try:
                    stack.enter_context(filelock.FileLock(path, timeout=0 if busy else -1, fallback_to_soft=False))
                except (filelock.Timeout, PermissionError):
                    raise
                except OSError:  # each file system has its own code for "no locks here"
                    patience = 1.2 * _LEASE if busy else -1
                    stack.enter_context(
                        filelock.SoftFileLease(f"{path}.lease", lease_duration=_LEASE, timeout=patience)
                    )
            except filelock.Timeout:
                raise InputError(busy) from None
        yield


def short_name(path: Path, among: Sequence[Path]) -> str:
    """The end of a path, just long enough to tell all of `among` apart."""

    def parts(own: Path) -> tuple[str, ...]:
        return (own.absolute().parent if own.name == "results.json" else own.absolute()).parts

    every = {parts(other) for other in among}
    length = next(n for n in range(1, max(map(len, every)) + 1) if len({own[-n:] for own in every}) == len(every))
    return Path(*parts(path)[-length:]).as_posix()
