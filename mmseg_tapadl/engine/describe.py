"""The description of a training run, which its checkpoints hold, and which resuming and sweeps compare."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl import checkpoints
from mmseg_tapadl.checkpoints.sources import identity, newest_in
from mmseg_tapadl.config import blocks, total_batch, training_settings
from mmseg_tapadl.config.keys import SETTINGS, starts_from_file, without_places
from mmseg_tapadl.datasets.configure import use_our_readers
from mmseg_tapadl.datasets.describe import describe_training_data
from mmseg_tapadl.description import code_hashes, digest, plain, portable
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import versioned_json, write_json

_FILE_NAME, _VERSION = "training.json", 2
_LEFT_OUT = re.compile(r"(val|test|tta)_.*|(.*_)?(root|dir|folder|path|file)s?")  # names of variables


def describe_training(cfg: Config, processes: int = 1, *, data: bool = True) -> dict[str, Any]:
    """What decides the trained weights. Every difference between two counts, but for `photos.val` and `labels.val`.

    Call it after `set_data_root`. It builds no model and downloads nothing. `weights` is left out while a starting
    file is missing, and `photos` and `labels` unless `data` is set.
    """
    config = cfg.to_dict()
    description = {
        "config": training_settings(config),
        "protocol": {"total_batch": total_batch(config, processes)},
        "code": code_hashes(config),
    }
    description["variables"] = _variables(config, bool(description["code"] or config.get("custom_hooks")))
    if data:
        description |= describe_training_data(cfg)
    if (weights := _starting_weights(config)) is not None:
        description["weights"] = weights
    return _without_folders(plain(description))


def recorded_description(record: checkpoints.ModelRecord) -> dict[str, Any]:
    """The description in a checkpoint. That of an earlier format is spelt as it would be today, which is no change."""
    description = record.description
    if record.version < 2 and "config" in description:
        config = copy.deepcopy(record.config)
        with suppress(InputError):  # its file of class names is gone
            use_our_readers(config)
        description = {**description, "config": training_settings(config)}
    return _without_folders(plain(description))


def recorded_changes(record: checkpoints.ModelRecord) -> list[dict[str, Any]]:
    return _without_folders(plain(record.changes))


def recorded_training(folder: str | Path) -> dict[str, Any] | None:
    """The `description`, `changes` and last saved `step` of the run in a work folder, or None if it saved nothing.

    They outlive the folder's checkpoints, except in a run of checkpoint format 1.
    """
    if (path := Path(folder, _FILE_NAME)).is_file():
        with versioned_json(path, _VERSION, "Remove it, as the checkpoints hold the same.") as found:
            return _without_folders(
                dict(description={**found["description"]}, changes=found["changes"], step=found["step"])
            )
    if newest := newest_in(Path(folder)):
        content = checkpoints.read_checkpoint(newest)
        record = checkpoints.record_of(content, newest)
        if record.version and "iter" in content["meta"]:
            changes = recorded_changes(record)
            return dict(description=recorded_description(record), changes=changes, step=content["meta"]["iter"])
    return None


def write_training_json(folder: str | Path, meta: Mapping[str, Any]) -> None:
    content = dict(version=_VERSION, description=meta["description"], changes=meta["changes"], step=meta["iter"])
    write_json(Path(folder, _FILE_NAME), content)


def variables_in_settings(config: Mapping[str, Any], *others: Mapping[str, Any]) -> list[str]:
    """The top-level dicts and lists of `config` that its settings, or those of `others`, hold a copy of."""
    config, *rest = (without_places(portable(plain(each))) for each in (config, *others))
    parts = [part for each in (config, *rest) for key in SETTINGS for part in _parts(each.get(key))]
    return [name for name, value in config.items() if name not in SETTINGS and value and value in parts]


def _variables(config: Mapping[str, Any], has_own_code: bool) -> dict[str, Any]:
    """The `variables` section: the top-level values beside the settings, which the user's own code may read.

    A value that a setting holds is compared there, or may differ. Without such code, only plain dicts count.
    """
    found, known = {}, {*SETTINGS, *variables_in_settings(config)}
    for name, value in config.items():
        is_place = _LEFT_OUT.fullmatch(name) or (isinstance(value, str) and re.search(r"[/\\]", value))
        in_config_section = isinstance(value, int | float) and config.get("custom_imports")
        may_be_read = has_own_code or (isinstance(value, Mapping) and "type" not in value)
        if may_be_read and not (name in known or is_place or in_config_section):
            # Text may be anything, such as a name or a token, and a checkpoint is passed on.
            found[name] = _map_text(lambda text: f"text #{digest(text)[:8]}", without_places(plain(value)))
    return found


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)


def _without_folders(value: Any) -> Any:
    """As `portable`, but two paths that end alike still differ."""
    return _map_text(lambda text: text if portable(text) == text else f"{portable(text)} #{digest(text)[:8]}", value)


def _map_text(change: Callable[[str], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_text(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def _starting_weights(config: Mapping[str, Any]) -> dict[str, Any] | None:
    if config.get("load_from"):
        files = {"load_from": {"checkpoint": config["load_from"]}}
    else:
        files = {}
        for key, block in blocks(config["model"], "model"):
            if starts_from_file(block) and block.get("checkpoint"):
                files[key] = block
            for name in ("pretrained", "checkpoint_path"):
                if block.get(name) and isinstance(block[name], str):
                    files[f"{key}.{name}"] = {"checkpoint": block[name]}
    found = {key: {**entry, "checkpoint": identity(entry["checkpoint"])} for key, entry in files.items()}
    return found if all(entry["checkpoint"] for entry in found.values()) else None
