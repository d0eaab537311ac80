"""What a model file says about the model in it. Everything here is plain data, and none of it is ever run.

A checkpoint holds the record in its `meta`. Every other form of a model holds `ModelRecord.as_data()` as JSON.
"""

import ast
import math
import pprint
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmseg_tapadl.config import total_batch, training_settings
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import versioned_json

FORMAT_VERSION = 3
Seen = dict[str, list[str]]


@dataclass
class ModelRecord:
    """A model's classes, settings, history and temperature. What a file does not say is left empty.

    Attributes:
        version: of our format, or 0 for a file of another program.
        weights: the set that was loaded, "plain" or "averaged".
        config: the config. Before format 2, as much as its text gives without being run.
        description: of the run, as `describe_training` gave it.
        training: facts of the run, such as its `precision` and the last logged `adl_active`.
        changes: what a resumed run was asked to change, as dicts of `step`, `key`, `was` and `now`.
        best: in a `best_*` file, the `metric` and `score`, and from format 2 its `data`.
        dataset_meta: the `classes` and the `palette`.
        seen: short hashes of the images behind the weights, also those of earlier runs that this one started from.
            They are listed by role: "labelled", "unlabelled", "teacher" (a teacher had learnt from them) and
            "selection" (they chose a best checkpoint).
        selection_sizes: in place of "selection", format 2 has the names and file sizes of some of those images.
        fits: an export's temperatures, as in `Predictor.fits`.
    """

    version: int = 0
    weights: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    description: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    changes: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Any] = field(default_factory=dict)
    dataset_meta: dict[str, Any] = field(default_factory=dict)
    seen: Seen = field(default_factory=dict)
    selection_sizes: dict[str, int] = field(default_factory=dict)
    fits: dict[str, dict[str, Any]] = field(default_factory=dict)

    def learnt_from(self) -> list[str]:
        """The images whose labels or pseudo-labels have shaped the weights."""
        return sorted({each for role in ("labelled", "unlabelled", "teacher") for each in self.seen.get(role, ())})

    def as_data(self) -> dict[str, Any]:
        """What an export keeps, in JSON's types. The config is text, as JSON has no tuples."""
        kept = {name: getattr(self, name) for name in _EXPORTED}
        return dict(version=FORMAT_VERSION, config=config_text(self.config), **kept)


_EXPORTED = ("weights", "dataset_meta", "training", "seen", "selection_sizes", "fits")


def parse_record(text: str, source: str | Path) -> ModelRecord:
    """Read the JSON of `ModelRecord.as_data`, which `source` holds."""
    with versioned_json(source, FORMAT_VERSION, "Export the model again.", text) as data:
        record = ModelRecord(data["version"], config=_parse(data["config"]), **{name: data[name] for name in _EXPORTED})
        record.seen, record.training = merge_seen([record.seen]), {**record.training}
        record.dataset_meta, record.selection_sizes = {**record.dataset_meta}, {**record.selection_sizes}
        check_fits(record.fits)
    return record


def check_fits(fits: Mapping[str, Mapping[str, Any]]) -> None:
    if not all(0 < fit["temperature"] < math.inf for fit in fits.values()):
        raise ValueError("a temperature is not above 0")


def record_of(content: Mapping[str, Any], source: str | Path) -> ModelRecord:
    """The record in what `read_checkpoint` gave."""
    meta = _section(content, "meta")
    if "exported_record" in meta:
        return parse_record(meta["exported_record"], source)
    version = meta.get("format_version", 0) if "mmseg_tapadl_version" in meta else 0
    if version > FORMAT_VERSION:
        raise InputError(f"{source} was written by a newer mmseg_tapadl. Upgrade to read it.")
    record = ModelRecord(version, best=_section(meta, "best"), dataset_meta=_section(meta, "dataset_meta"))
    if not record.dataset_meta and "PALETTE" in meta and isinstance(meta.get("CLASSES"), list | tuple):
        record.dataset_meta = {"classes": meta["CLASSES"]}  # as MMSegmentation 0.x saved them
    if version >= 2:
        record.config, record.description = _section(meta, "plain_config"), _section(meta, "description")
        record.changes, record.selection_sizes = meta.get("changes", []), _section(record.best, "photos")
        record.training, pseudo_labelled = split_training(_section(meta, "training"))
        record.seen = merge_seen([_section(meta, "seen"), pseudo_labelled])
        return record
    record.config = _parse(meta.get("cfg"))
    if record.config and "seed" in meta:
        record.config["randomness"] = {**_section(record.config, "randomness"), "seed": meta["seed"]}
        record.description["config"] = training_settings(record.config)
        if version:
            record.description["protocol"] = {"total_batch": total_batch(record.config, meta["settings"]["processes"])}
    return record


def split_training(training: Mapping[str, Any]) -> tuple[dict[str, Any], Seen]:
    """A run's facts without lists of images, and the images that pseudo-labelling, or format 2, has listed there."""
    facts, own = dict(training), dict(_section(training, "unlabelled"))
    inherited = facts.pop("inherited", {}).get("photos", [])
    seen = dict(unlabelled=[*own.pop("photos", ()), *inherited], teacher=own.pop("teacher_photos", []))
    if own:
        facts["unlabelled"] = own
    return facts, merge_seen([seen])


def merge_seen(parts: Iterable[Mapping[str, Iterable[str]]]) -> Seen:
    merged: dict[str, set[str]] = {}
    for part in parts:
        for role, hashes in part.items():
            merged.setdefault(role, set()).update(hashes)
    return {role: sorted(hashes) for role, hashes in merged.items() if hashes}


def config_text(config: Mapping[str, Any]) -> str:
    """A config of plain data as a Python file."""
    names = [name for name in config if name.isidentifier()]
    return "".join(f"{name} = {pprint.pformat(config[name], width=120, sort_dicts=False)}\n" for name in names)


def _section(parent: Mapping[str, Any], name: str) -> dict[str, Any]:
    return parent[name] if isinstance(parent.get(name), dict) else {}


def _parse(text: Any) -> dict[str, Any]:
    """The assignments of a config as MMEngine prints it, or nothing if the text holds anything else."""
    try:
        lines: list[Any] = ast.parse(text).body
        return {line.targets[0].id: _literal(line.value) for line in lines}
    except (AttributeError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return {}


def _literal(node: Any) -> Any:
    match node:
        case ast.Call(func=ast.Name("dict"), args=args, keywords=keywords):
            return dict(*map(_literal, args), **{word.arg or "": _literal(word.value) for word in keywords})
        case ast.Dict(keys, values):
            return dict(zip(map(_literal, keys), map(_literal, values), strict=True))
        case ast.List(items):
            return list(map(_literal, items))
        case ast.Tuple(items):
            return tuple(map(_literal, items))
        case ast.Name("inf" | "nan" as name):
            return float(name)
        case ast.UnaryOp(ast.USub(), ast.Name("inf")):
            return -math.inf
    return ast.literal_eval(node)
