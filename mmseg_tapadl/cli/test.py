"""Score one model or several on a benchmark."""

import argparse
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmseg_tapadl.benchmarks.options import Option, declared, flag
from mmseg_tapadl.benchmarks.table import BENCHMARKS
from mmseg_tapadl.cli._arguments import add_cfg_options, add_launcher
from mmseg_tapadl.cli._model_arguments import add_again, add_models, add_temperature, load_named, several_models
from mmseg_tapadl.config import load_config
from mmseg_tapadl.engine import init_distributed
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import score
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.loading import cacheable, default_folder

_METAVARS = {int: "N", float: "X", str: "NAME", Path: "PATH"}


def import_plugins(argv: Sequence[str]) -> None:
    """Read the named configs before the flags are parsed, as their `custom_imports` may add benchmarks with flags."""
    parser = argparse.ArgumentParser("mmseg-tapadl test", add_help=False)
    add_cfg_options(parser)
    args, words = parser.parse_known_args(argv)
    for word in words:
        if word.endswith(".py") or (args.cfg_options and word.isidentifier()):  # or a shipped config's name
            with suppress(InputError):  # it may be no config at all. `run` names a fault in one that is
                load_config(word, args.cfg_options)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "In place of a checkpoint you can name an exported .onnx file, a folder of predicted masks, or "
        "my_model.py:build, a function that returns a Predictor. Several models are scored in one pass over the images."
    )
    add_models(parser)
    add_temperature(parser)
    names = ", ".join(dict.fromkeys(name for task in BENCHMARKS.values() for name in task))
    parser.add_argument(
        "--benchmark",
        metavar="NAME",
        help=f"{names}, or all: every known driving data set below --data-root (default: the config's own test set)",
    )
    parser.add_argument(
        "--work-dir",
        action="append",
        metavar="DIR",
        help="the folder for results.json (default: the training folder if no config is named, else work_dirs/NAME). "
        "Several models get a subfolder each, or give the flag once for each",
    )
    parser.add_argument(
        "--name",
        action="append",
        help="the model's name in reports, once for each model (default: its folder's or file's)",
    )
    parser.add_argument("--key", help="the name under which results.json stores this result (default: the benchmark's)")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace other pictures in --show-dir, and another result under --key"
    )
    add_again(parser)
    add_launcher(parser)
    _add_benchmark_options(parser)


def run(args: argparse.Namespace) -> None:
    named = list(several_models(args.models))
    cfgs: list = [each["config"] and load_config(each["config"], args.cfg_options) for each in named]
    device = init_distributed(args.launcher, cfgs[0])
    options = {name: vars(args).pop(name, None) for name in _benchmark_options()}
    models = [cacheable(load_named(argparse.Namespace(**vars(args), **each), device)) for each in named]
    folders = args.work_dir or list(map(_own_folder, models, cfgs, (each["checkpoint"] for each in named)))
    results = score(
        _alone(models),
        args.benchmark,
        work_dir=_alone(folders),
        config=cfgs,
        name=args.name,
        key=args.key,
        force=args.force,
        overwrite=args.overwrite,
        accept_changes=args.accept_changes,
        **options,
    )
    if results and len(models) > 1:
        _print_differences(results if args.benchmark == "all" else [{results[0]["key"]: each} for each in results])


def _print_differences(results: Sequence[Mapping[str, dict]]) -> None:
    """Each model against the first, from its entries by key."""
    from mmseg_tapadl.evaluation.comparison import compare, sides_of  # a single model needs none of the report
    from mmseg_tapadl.evaluation.report.formats import as_text

    first, *others = sides_of(results)
    for other in others:
        try:
            print(f"\n{as_text(compare(first, other, by_class=False)[0])}")
        except InputError as error:
            print(error)


def _benchmark_options() -> dict[str, dict[str, Option]]:
    """By the name of each option of any benchmark, the benchmarks that have it and how they declare it."""
    found: dict[str, dict[str, Option]] = {}
    for benchmark, maker in (pair for task in BENCHMARKS.values() for pair in task.items()):
        for name, option in declared(maker.func.Options).items():  # type: ignore[attr-defined]
            found.setdefault(name, {}).setdefault(benchmark, option)
    return found


def _add_benchmark_options(parser: argparse.ArgumentParser) -> None:
    """A flag for each option of any benchmark. Its text is left to the chosen benchmark to convert and check."""
    group = parser.add_argument_group(
        "options of the benchmarks", "Each works only with the benchmarks that it names, or with all if it names none."
    )
    for name, uses in _benchmark_options().items():
        option = next(iter(uses.values()))
        texts = [option.help]
        if "clean" not in uses:  # which stands for the options that nearly all have
            texts = [
                f"For {', '.join(benchmark for benchmark, own in uses.items() if own.help == text)}: {text}"
                for text in dict.fromkeys(own.help for own in uses.values())
            ]
        settings: dict[str, Any] = dict(default=None, help=". ".join(texts).replace("%", "%%"))
        if option.type is bool:
            settings["action"] = argparse.BooleanOptionalAction if option.default else "store_true"
        else:
            settings.update(nargs="+" if any(o.many for o in uses.values()) else None, metavar=_METAVARS[option.type])
        group.add_argument(flag(name), **settings)


def _own_folder(model: Predictor, cfg: Any, checkpoint: Any) -> str | Path:
    """The default work folder: the config's, or a training folder that is named alone. --name does not move it."""
    if not cfg and model.cfg and Path(checkpoint).is_dir():
        return checkpoint
    return (cfg and cfg.get("work_dir")) or default_folder(model)


def _alone(values: list) -> Any:
    """The only value of a list, or else the list, which tells `score` that there are several models."""
    return values if len(values) > 1 else values[0]
