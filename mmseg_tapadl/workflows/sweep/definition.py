"""What a sweep consists of, from a definition file or a plain config."""

import ast
import difflib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.benchmarks.table import benchmark_options
from mmseg_tapadl.config import load_config
from mmseg_tapadl.corruptions.protocols import QUICK
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.workflows.sweep.stages import Stage, read_arm

_SETTINGS = ("config", "overrides", "arms", "stages", "baseline", "seeds", "benchmarks", "options", "attention")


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
    """`arms`, `seeds`, `benchmarks` and `baselines` replace the definition's. `options` change the config of every arm.

    An arm that the definition knows keeps the definition's overrides, below its own.
    """
    cfg = load_config(source)
    given = cfg.to_dict() if "arms" in cfg or "model" not in cfg else {"config": cfg.filename}
    if "config" not in given or given["config"] != cfg.filename:
        _refuse_repeats(Path(cfg.filename), given)
    for name in given.keys() - _SETTINGS:  # the file may have variables of its own
        for meant in difflib.get_close_matches(name, set(_SETTINGS) - given.keys(), cutoff=0.85):
            raise InputError(f"{source} sets `{name}`, which a sweep does not read. Did you mean `{meant}`?")
    defined = given.get("arms") or {}
    if not isinstance(defined, dict) or not all(isinstance(overrides, dict) for overrides in defined.values()):
        raise InputError(f'{source}: `arms` must map each name to its overrides, as in {{"plain": {{"key": 1}}}}.')
    for name, overrides in (arms or {}).items():
        if defined and not overrides:
            check_choice("--arm", name, [str(each) for each in defined])
    chosen = {str(name): overrides for name, overrides in defined.items()}
    chosen = {name: {**chosen.get(name, {}), **overrides} for name, overrides in arms.items()} if arms else chosen
    if not chosen:
        raise InputError(f"{source} defines no `arms`. Give each as --arm NAME KEY=VALUE ...")

    seeds = given.get("seeds", [0, 1, 2]) if seeds is None else seeds
    valid = isinstance(seeds, list | tuple) and all(isinstance(seed, int) and 0 <= seed < 2**31 for seed in seeds)
    if not valid or not seeds or len(set(seeds)) < len(seeds):
        raise InputError(f"`seeds` must be a list of different whole numbers from 0, not {seeds!r}.")
    for name in "overrides", "stages", "options", "attention":
        if not isinstance(given.get(name) or {}, dict):
            raise InputError(f"{source}: `{name}` must be a dict, not {given[name]!r}.")
    read = {name: read_arm(name, overrides, given, cfg, options or {}) for name, overrides in chosen.items()}
    configs = [config for config, _ in read.values()]
    return Sweep(
        dict(zip(read, configs, strict=True)),
        {name: stages for name, (_, stages) in read.items()},
        _baselines(baselines or given.get("baseline"), list(chosen), [] if baselines else list(map(str, defined))),
        list(seeds),
        _benchmarks(benchmarks or given.get("benchmarks", ["clean"]), given.get("options") or {}, configs[0]),
        given.get("attention"),
    )


def _baselines(named: Any, chosen: list[str], defined: list[str]) -> list[str]:
    """A definition's baseline may be an arm that the command leaves out."""
    names = list(named) if isinstance(named, list | tuple) else [] if named is None else [named]
    for name in names:
        check_choice("baseline", name, dict.fromkeys([*chosen, *defined]))
    return [name for name in names if name in chosen] or ["baseline" if "baseline" in chosen else chosen[0]]


def _benchmarks(listed: Any, shared: Mapping[str, Any], cfg: Config) -> dict[str, tuple[str, dict[str, Any]]]:
    """`shared` are the options for every benchmark, and `cfg` is an arm's, which tells the task."""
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
