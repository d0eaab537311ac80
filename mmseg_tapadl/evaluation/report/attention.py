"""The section for a folder that `mmseg-tapadl attention` wrote."""

from pathlib import Path
from typing import Any

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.parts import Block, Picture, Section, address
from mmseg_tapadl.evaluation.report.table import Table
from mmseg_tapadl.files import versioned_json

VERSION = 2
FILE_NAME = "attention.json"
_ON_PHOTOS = ("received.png", "points.png", "pooling.png", "masks.png")  # version 1 does not say which
_MAX_BYTES = 32 * 2**20  # of each file


def attention_section(path: Path, title: str, photos: bool) -> Section:
    with versioned_json(path, VERSION, "Run `mmseg-tapadl attention` again.", _read(path)) as record:
        columns = [_checked(name, str) for name in _checked(record["table"]["columns"], list)]
        rows = [[_checked(cell, str | int | float | None) for cell in row] for row in record["table"]["rows"]]
        table = Table("statistics", "Statistics", columns, rows, digits=3)
        blocks = [Block(table.title, _checked(record["caption"], str), tables=[table] if rows else [])]
        left_out = []
        for figure in record["figures"]:
            name, heading, caption = (_checked(figure[key], str) for key in ("file", "title", "caption"))
            if figure.get("photo", name in _ON_PHOTOS) and not photos:
                left_out.append(heading)
            else:
                blocks.append(Block(heading, caption, pictures=[Picture(_png(path, name), heading)], layout="wide"))
        if left_out:
            caption = f"A report with --photos adds these: {'; '.join(left_out)}."
            blocks.append(Block("Figures with images of the data", caption))
    return Section(title, blocks)


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"it holds a {type(value).__name__} in the wrong place")
    return value


def _png(listing: Path, name: str) -> str:
    path = listing.parent / name
    if not path.resolve().is_relative_to(listing.parent.resolve()):
        raise InputError(f"{listing} names the figure {name}, which is outside its folder. Move the figure there.")
    content = _read(path)
    if not content.startswith(b"\x89PNG\r\n\x1a\n"):
        raise InputError(f"{path} is not a PNG file. Run `mmseg-tapadl attention` again.")
    return address(content, "image/png")


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is missing. Name the folder of a finished `mmseg-tapadl attention`.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 32 MiB. Draw fewer or smaller figures.")
    return path.read_bytes()
