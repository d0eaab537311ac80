"""A work folder's checkpoints and its copy of the config. No path is recorded, so the folder can move."""

import re
import string
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from mmseg_tapadl import checkpoints
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write, locked

# The epoch or iteration in a file's name, then the iteration if the run was stopped inside the next epoch, else 0.
Position = tuple[int, int]


class CheckpointFolder:
    """A folder whose regular checkpoints are named by `template`, such as "iter_{}.pth"."""

    def __init__(self, path: str | Path, template: str) -> None:
        self.path, self.template = Path(path), template
        parts = string.Formatter().parse(Path(template).stem)
        stem = "".join(re.escape(text) + ("" if field is None else r"(\d+)") for text, field, _, _ in parts)
        self._pattern = rf"{stem}(?:_iter_(\d+))?{re.escape(Path(template).suffix)}"
        if re.compile(self._pattern).groups != 2:
            raise InputError(f"`filename_tmpl` is {template!r}. It needs one {{}} for the step, as in 'iter_{{}}.pth'.")

    def file(self, position: Position, prefix: str = "") -> Path:
        name = Path(self.template.format(position[0]))
        inside = f"_iter_{position[1]}" if position[1] else ""
        return self.path / f"{prefix}{name.stem}{inside}{name.suffix}"

    def files(self, prefix: str = "") -> dict[Position, Path]:
        """The checkpoints whose names start with `prefix`, oldest first."""
        found = {}
        for path in self.path.glob("*"):
            if match := re.fullmatch(re.escape(prefix) + self._pattern, path.name):
                found[int(match[1]), int(match[2] or 0)] = path
        return dict(sorted(found.items()))

    def write(self, checkpoint: dict[str, Any], path: Path) -> None:
        with atomic_write(path) as partial:
            try:
                with partial.open("wb") as file:
                    torch.save(checkpoint, file)
            except (OSError, RuntimeError) as error:  # torch raises its own error while handling the system's
                cause = error.__context__ if isinstance(error.__context__, OSError) else error
                raise InputError(
                    f"{path} cannot be written: {getattr(cause, 'strerror', None) or cause}. "
                    "Earlier checkpoints are intact. Make room, then continue with --resume."
                ) from error

    def keep_newest(self, count: int, present: Position) -> None:
        """Remove all but `count` checkpoints up to the present one. Later ones were passed over, and stay."""
        past = [path for position, path in self.files().items() if position <= present]
        for path in past[:-count]:
            path.unlink()

    def read_newest(self) -> tuple[Path | None, dict[str, Any] | None, list[Path]]:
        """The newest whole checkpoint, its contents, and the damaged files that are newer."""
        damaged: list[Path] = []
        for path in reversed(self.files().values()):
            if not checkpoints.is_damaged(path):
                return path, checkpoints.read_checkpoint(str(path)), damaged
            damaged.append(path)
        if damaged:
            raise InputError(
                f"Every checkpoint in {self.path} is damaged: {', '.join(path.name for path in damaged)}. "
                "Restore one, or remove them to start again."
            )
        return None, None, []

    @contextmanager
    def claimed(self, seen: dict[Position, Path]) -> Iterator[None]:
        """Keep other runs out, and clear away the half-written files of a killed one.

        `seen` is what `files()` gave as this run chose its start, which it does before it writes anything.
        """
        busy = f"Another run is training in {self.path}. Wait for it, or choose another --work-dir."
        with locked(self.path / ".lock", busy):
            if self.files() != seen:
                raise InputError(busy)
            for partial in self.path.glob(f".*{Path(self.template).suffix}.*.partial"):
                partial.unlink()
            yield


def require_room_for_config(cfg: Config) -> None:
    """Refuse a work folder in which a file of the user's has the name of the config's copy.

    An earlier run's copy is known by `launcher`, which the training scripts add.
    """
    if (place := _config_copy(cfg)) and place.is_file() and not re.search(rb"^launcher ?=", place.read_bytes(), re.M):
        raise InputError(
            f"{place} would be overwritten: training saves a copy of its config under that name. "
            "Move it, or choose another --work-dir."
        )


def write_config(cfg: Config) -> None:
    """Save the config as it runs in the work folder, under the config's own name."""
    if place := _config_copy(cfg):
        with atomic_write(place) as path:
            path.write_text(cfg.pretty_text, encoding="utf-8")


def work_folder(cfg: Config) -> Path:
    return Path(cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename or "run").stem))


def config_in_work_folder(cfg: Config) -> Path:
    return work_folder(cfg) / Path(cfg.filename or "config").with_suffix(".py").name


def _config_copy(cfg: Config) -> Path | None:
    """The path of the config's copy in the work folder, or None where the config itself lies there."""
    place = config_in_work_folder(cfg)
    return None if cfg.filename and place.resolve() == Path(cfg.filename).resolve() else place
