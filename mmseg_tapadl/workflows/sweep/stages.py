"""An arm's whole configs: the one that is scored, and those of the stages that train before it.

A value such as "{pretrain}" stands for the last checkpoint of the stage `pretrain`, of the same arm and seed.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.config import blocks, load_config
from mmseg_tapadl.errors import InputError

_NAME = r"[A-Za-z]\w*"
_IMPORTS = ("custom_imports", "custom_imports_path")
# What a stage with a config of its own shares with its arm. Its head, data and schedule are another task's.
_SHARED = ("model.backbone", "model.tap", "model.adl", *_IMPORTS)


@dataclass
class Stage:
    """A training that comes before an arm's. With `own_data` it reads `data_root`, and not the sweep's."""

    cfg: Config
    own_data: bool
    data_root: str | None


def read_arm(
    name: str, overrides: Mapping[str, Any], given: Mapping[str, Any], source: Config, options: Mapping[str, Any]
) -> tuple[Config, dict[str, Stage]]:
    """`given` is what the definition `source` holds, and `options` are the command's."""
    overrides = dict(overrides)
    config = overrides.pop("config", given.get("config"))
    listed = overrides.pop("stages", given.get("stages")) or {}
    if not isinstance(listed, dict) or not all(isinstance(own, dict) for own in listed.values()):
        raise InputError(f'The `stages` of the arm {name} must map names to overrides, as in {{"pretrain": {{}}}}.')
    layers = [{**given.get("overrides", {}), **options}, overrides]
    for key in (key for layer in layers for key in layer if key.startswith("stages.")):
        if key.split(".")[1] not in {*listed, *_all_stages(given)} or key.count(".") < 2:
            raise InputError(f"{key} names no setting of a stage. Write it as stages.NAME.KEY.")

    stages: dict[str, Stage] = {}
    for stage, own in listed.items():
        what = f"The stage {stage} of the arm {name}"
        if not re.fullmatch(_NAME, str(stage), re.ASCII):
            raise InputError(f"{what} needs a name of letters, digits and underscores.")
        prefix = f"stages.{stage}."
        own = own | {k.removeprefix(prefix): v for layer in layers for k, v in layer.items() if k.startswith(prefix)}
        other, root = own.pop("config", None), own.pop("data_root", None)
        inherited = [dict(_inherited(layer, everything=other is None)) for layer in layers]
        cfg = _merged(what, other or config, source, [*inherited, own], stages)
        stages[stage] = Stage(cfg, other is not None or root is not None, root)
    own_layers = [{key: value for key, value in layer.items() if not key.startswith("stages.")} for layer in layers]
    cfg = _merged(f"The arm {name}", config, source, own_layers, stages)
    used = {stage for each in (cfg, *(stage.cfg for stage in stages.values())) for stage in _named(each.to_dict())}
    for stage in stages.keys() - used:
        raise InputError(
            f"Nothing uses the stage {stage} of the arm {name}. Name its checkpoint in an override, as in "
            f'"model.backbone.init_cfg": dict(type="Pretrained", checkpoint="{{{stage}}}").'
        )
    return cfg, stages


def fill_in(cfg: Config, checkpoints: Mapping[str, Path]) -> None:
    """Put each stage's checkpoint in the places that name it."""
    for key, block in blocks(cfg.to_dict()):
        for name, value in block.items():
            if stage := _stage_of(value):
                cfg.merge_from_dict({f"{key}.{name}".removeprefix("."): str(checkpoints[stage])})


def _merged(what: str, config: Any, source: Config, layers: list[dict[str, Any]], earlier: Collection[str]) -> Config:
    if not isinstance(config, str):
        raise InputError(f"{what} has no config. Set `config` in the sweep's definition.")
    folder = Path(source.filename).parent
    cfg = load_config(folder / config if (folder / config).is_file() else config)
    if config != source.filename:  # a module may also lie beside the definition
        cfg.custom_imports_path = [*cfg.get("custom_imports_path", []), str(folder.absolute())]
        if more := _imports(source):
            cfg.custom_imports = {**cfg.get("custom_imports", {}), "imports": [*_imports(cfg), *more]}
    try:
        for layer in layers:
            cfg = load_config(cfg, layer)
    except InputError as error:
        raise InputError(f"{what} does not fit {config}. {error}") from error
    if not cfg.get("custom_imports"):
        cfg.pop("custom_imports_path", None)
    for stage in set(_named(cfg.to_dict())).difference(earlier):
        raise InputError(f"{what} names the checkpoint {{{stage}}}, but no stage of that name comes before it.")
    return cfg


def _imports(cfg: Config) -> list[str]:
    names = (cfg.get("custom_imports") or {}).get("imports") or []
    return [names] if isinstance(names, str) else list(names)


def _inherited(overrides: Mapping[str, Any], everything: bool) -> Iterator[tuple[str, Any]]:
    """Those of an arm's overrides that hold in a stage. One that names a stage's checkpoint never does."""
    for key, value in overrides.items():
        if key == "model" and isinstance(value, dict) and "_delete_" not in value:
            yield from _inherited({f"model.{name}": item for name, item in value.items()}, everything)
        elif key.startswith("stages.") or any(_named({key: value})):
            continue
        elif everything or any(f"{key}.".startswith(f"{shared}.") for shared in _SHARED):
            yield key, value


def _all_stages(given: Mapping[str, Any]) -> set[str]:
    owners = [given, *(given.get("arms") or {}).values()]
    return {stage for owner in owners for stage in owner.get("stages") or ()}


def _named(config: Mapping[str, Any]) -> Iterator[str]:
    return filter(None, (_stage_of(value) for _, block in blocks(config) for value in block.values()))


def _stage_of(value: Any) -> str | None:
    match = re.fullmatch(rf"\{{({_NAME})\}}", value) if isinstance(value, str) else None
    return match[1] if match else None
