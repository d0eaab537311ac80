"""What a sweep consists of, from a definition file or a plain config: each arm's whole config, and those of its stages.

A value such as "{pretrain}" stands for the last checkpoint of the stage `pretrain`, of the same arm and seed.
"""

import ast
import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.benchmarks.table import benchmark_options
from mmseg_tapadl.config import load_config
from mmseg_tapadl.corruptions.protocols import QUICK
from mmseg_tapadl.errors import InputError, check_choice

_SETTINGS = ("config", "overrides", "arms", "stages", "baseline", "seeds", "benchmarks", "options", "attention")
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


@dataclass
class Sweep:
    """The arms and seeds to train, and what to score them on.

    Attributes:
        arms: each arm's whole config, by its name.
        stages: by an arm's name, the whole configs that it trains before that one, by their names.
        baselines: the arms from which differences are taken.
        benchmarks: by the entry's key in results.json, the benchmark's name and its options.
        attention: the flags of `mmseg-tapadl attention`, if that is to run too.
    """

    arms: dict[str, Config]
    stages: dict[str, dict[str, Stage]]
    baselines: list[str]
    seeds: list[int]
    benchmarks: dict[str, tuple[str, dict[str, Any]]]
    attention: dict[str, Any] | None = None


def read_sweep(
    source: str,
    arms: Mapping[str, Mapping[str, Any]] | None = None,
    seeds: Sequence[int] | None = None,
    benchmarks: Sequence[str] | None = None,
    options: Mapping[str, Any] | None = None,
    baselines: Sequence[str] | None = None,
) -> Sweep:
    """The checked sweep of a definition or a config. `options` change the config of every arm.

    `arms`, `seeds`, `benchmarks` and `baselines` replace the definition's. An arm that the definition knows keeps the
    definition's overrides, below its own.
    """
    cfg = load_config(source)
    given = cfg.to_dict() if "arms" in cfg or "model" not in cfg else {"config": cfg.filename}
    if "config" not in given or given["config"] != cfg.filename:
        _refuse_repeats(Path(cfg.filename), given)
    for name in given.keys() - _SETTINGS:  # the file may have variables of its own
        if meant := difflib.get_close_matches(name, set(_SETTINGS) - given.keys(), cutoff=0.85):
            raise InputError(f"{source} sets `{name}`, which a sweep does not read. Did you mean `{meant[0]}`?")
    defined = given.get("arms") or {}
    if not isinstance(defined, dict) or not all(isinstance(overrides, dict) for overrides in defined.values()):
        raise InputError(f'{source}: `arms` must map each name to its overrides, as in {{"plain": {{"key": 1}}}}.')
    defined = {str(name): overrides for name, overrides in defined.items()}
    for name, overrides in (arms or {}).items():
        if defined and not overrides:
            check_choice("--arm", name, defined)
    chosen = {name: {**defined.get(name, {}), **overrides} for name, overrides in (arms or defined).items()}
    if not chosen:
        raise InputError(f"{source} defines no `arms`. Give each as --arm NAME KEY=VALUE ...")

    seeds = given.get("seeds", [0, 1, 2]) if seeds is None else seeds
    valid = isinstance(seeds, list | tuple) and all(isinstance(seed, int) and 0 <= seed < 2**31 for seed in seeds)
    if not valid or not seeds or len(set(seeds)) < len(seeds):
        raise InputError(f"`seeds` must be a list of different whole numbers from 0, not {seeds!r}.")
    for name in "overrides", "stages", "options", "attention":
        if not isinstance(given.get(name) or {}, dict):
            raise InputError(f"{source}: `{name}` must be a dict, not {given[name]!r}.")
    configs, stages = {}, {}
    for name, overrides in chosen.items():
        configs[name], stages[name] = _read_arm(name, overrides, given, cfg, options or {})
    baselines = _baselines(baselines or given.get("baseline"), list(chosen), [] if baselines else list(defined))
    listed, first = benchmarks or given.get("benchmarks", ["clean"]), next(iter(configs.values()))
    scored_on = _benchmarks(listed, given.get("options") or {}, first)
    return Sweep(configs, stages, baselines, list(seeds), scored_on, given.get("attention"))


def _baselines(named: Any, chosen: list[str], defined: list[str]) -> list[str]:
    """The baselines among the chosen arms. A definition's may be an arm that the command leaves out."""
    names = list(named) if isinstance(named, list | tuple) else [] if named is None else [named]
    for name in names:
        check_choice("baseline", name, dict.fromkeys([*chosen, *defined]))
    return [name for name in names if name in chosen] or ["baseline" if "baseline" in chosen else chosen[0]]


def _benchmarks(listed: Any, shared: Mapping[str, Any], cfg: Config) -> dict[str, tuple[str, dict[str, Any]]]:
    """A sweep's `benchmarks`. `shared` are the options for all, and `cfg` is an arm's, which tells the task."""
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError(f'`benchmarks` must be a list such as ["clean", "acdc"], not {listed!r}.')
    found: dict[str, tuple[str, dict[str, Any]]] = {}
    for each in listed:
        options = {**shared, **(each if isinstance(each, dict) else {"benchmark": each})}
        name, key = options.pop("benchmark", "clean"), options.pop("key", None)
        options = benchmark_options(name, cfg, options).given()
        key = key or (f"{name}+protocol={QUICK}" if options.get("protocol") == QUICK else name)
        if key in found:
            raise InputError(f"Two of the `benchmarks` are called {key}. Give one a `key` of its own.")
        found[key] = name, options
    return found


def _refuse_repeats(path: Path, variables: Mapping[str, Any]) -> None:
    """Refuse a key that the file gives twice. Python keeps the last without a word, so an arm would be lost.

    `variables` are those that the file defines. Names of arms may be computed from them.
    """
    if path.suffix != ".py":
        return
    for node in ast.walk(ast.parse(path.read_bytes())):
        keys: list[Any] = []
        if isinstance(node, ast.Dict):
            keys = [key.value for key in node.keys if isinstance(key, ast.Constant)]
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "arms":
            with suppress(Exception):  # a name that needs more than the file's variables
                keys = [str(key) for key in _keys(node.value, dict(variables))]
        for key, count in Counter(keys).items():
            if count > 1:
                raise InputError(f"{path}, line {node.lineno}: {key!r} is given twice. Rename or remove one.")  # type: ignore[attr-defined]


def _keys(node: ast.expr, variables: dict[str, Any]) -> Iterator[Any]:
    def value(part: ast.expr) -> Any:  # the file has just run as a config, so this runs nothing new
        return eval(ast.unparse(part), variables)

    if isinstance(node, ast.Dict):
        for key, item in zip(node.keys, node.values, strict=True):
            yield from _keys(item, variables) if key is None else [value(key)]
    elif isinstance(node, ast.DictComp):
        yield from value(ast.ListComp(node.key, node.generators))
    elif isinstance(node, ast.BinOp):
        yield from (*_keys(node.left, variables), *_keys(node.right, variables))
    else:
        yield from value(node)


def _read_arm(name: str, overrides: dict, given: dict, source: Config, options: Mapping) -> tuple[Config, dict]:
    """An arm's config and its stages. `given` is what the definition `source` holds. `options` are the command's."""
    config = overrides.pop("config", given.get("config"))
    listed = overrides.pop("stages", given.get("stages")) or {}
    if not isinstance(listed, dict) or not all(isinstance(own, dict) for own in listed.values()):
        raise InputError(f'The `stages` of the arm {name} must map names to overrides, as in {{"pretrain": {{}}}}.')
    owners = [given, *(given.get("arms") or {}).values()]
    known = {*listed, *(stage for owner in owners for stage in owner.get("stages") or ())}
    layers = [{**given.get("overrides", {}), **options}, overrides]
    for key in (key for layer in layers for key in layer if key.startswith("stages.")):
        if key.split(".")[1] not in known or key.count(".") < 2:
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
    configs = [cfg, *(stage.cfg for stage in stages.values())]
    if unused := stages.keys() - {stage for each in configs for stage in stages_named(each.to_dict()).values()}:
        stage = min(unused)
        raise InputError(
            f"Nothing uses the stage {stage} of the arm {name}. Name its checkpoint in an override, as in "
            f'"model.backbone.init_cfg": dict(type="Pretrained", checkpoint="{{{stage}}}").'
        )
    return cfg, stages


def _merged(what: str, config: Any, source: Config, layers: list[dict[str, Any]], earlier: Collection[str]) -> Config:
    if not isinstance(config, str):
        raise InputError(f"{what} has no config. Set `config` in the sweep file.")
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
    if unknown := set(stages_named(cfg.to_dict()).values()).difference(earlier):
        raise InputError(f"{what} names the checkpoint {{{min(unknown)}}}, but no stage of that name comes before it.")
    return cfg


def _imports(cfg: Config) -> list[str]:
    names = (cfg.get("custom_imports") or {}).get("imports") or []
    return [names] if isinstance(names, str) else list(names)


def _inherited(overrides: Mapping[str, Any], everything: bool) -> Iterator[tuple[str, Any]]:
    """Those of an arm's overrides that hold in a stage. One that names a stage's checkpoint never does."""
    for key, value in overrides.items():
        if key == "model" and isinstance(value, dict) and "_delete_" not in value:
            yield from _inherited({f"model.{name}": item for name, item in value.items()}, everything)
        elif key.startswith("stages.") or stages_named({key: value}):
            continue
        elif everything or any(f"{key}.".startswith(f"{shared}.") for shared in _SHARED):
            yield key, value


def stages_named(config: Mapping[str, Any]) -> dict[str, str]:
    """The dotted key of each setting that stands for a stage's checkpoint, with that stage."""
    return {key: value[1:-1] for key, value in dotted(config) if re.fullmatch(rf"\{{{_NAME}\}}", str(value))}


def dotted(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each single setting of a config that is not None, with its dotted key."""
    if isinstance(value, Mapping | list):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from dotted(item, f"{key}.{name}".removeprefix("."))
    elif value is not None:
        yield key, value
