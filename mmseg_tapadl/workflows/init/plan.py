"""What the user asks of `init`, and what it finds out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmseg_tapadl.datasets.annotations.split_record import SplitRecord
from mmseg_tapadl.datasets.annotations.tree import RECORD_SUFFIX


@dataclass(frozen=True)
class Request:
    """The flags of `mmseg-tapadl init` under the same names. None leaves the choice to the data."""

    data: str | Path
    out: str | Path
    format: str | None = None
    photos: str | None = None
    labels: str | None = None
    classes: Sequence[str] | None = None
    first_value: int | None = None
    ignore: Sequence[str] = ()
    unlabelled: str | None = None
    overlap: str | None = None
    boxes: str | None = None
    conditions: Sequence[str] | None = None
    val_share: float | None = None
    drop_shared: bool = False
    bit_depth: int | None = None

    @property
    def record(self) -> Path:
        """Where the config's `SplitRecord` lies."""
        return Path(self.out).expanduser().with_suffix(RECORD_SUFFIX)


@dataclass
class Plan:
    """`dataset` holds the settings that all three loaders share, and `splits` their splits: train, val and test."""

    title: str
    dataset: dict[str, Any]
    classes: list[str]
    palette: list[list[int]]
    sizes: list[tuple[int, int]]
    splits: tuple[str, str, str] = ("train", "val", "val")
    findings: list[str] = field(default_factory=list)  # for the terminal
    best: str = "mIoU"  # the score by which the best checkpoint is chosen
    record: SplitRecord | None = None
    keeps_record: bool = False  # `record` only adds to the file that is there
