"""The benchmarks by name. A module of your own adds to them with `register`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from mmengine.config import Config

from mmseg_tapadl.benchmarks.base import Benchmark
from mmseg_tapadl.benchmarks.classification import clean, imagenet, imagenet_c, imagenet_p
from mmseg_tapadl.benchmarks.identity import source_hash
from mmseg_tapadl.benchmarks.options import declared
from mmseg_tapadl.benchmarks.segmentation.adversarial import Adversarial
from mmseg_tapadl.benchmarks.segmentation.base import cityscapes_for_acdc
from mmseg_tapadl.benchmarks.segmentation.clean import Clean
from mmseg_tapadl.benchmarks.segmentation.corrupted import Corrupted
from mmseg_tapadl.benchmarks.segmentation.low_light import LowLight
from mmseg_tapadl.config import is_classification, scope_of
from mmseg_tapadl.datasets.table import STREET_SETS
from mmseg_tapadl.errors import InputError, check_choice

Kind = TypeVar("Kind", bound=type[Benchmark])

BENCHMARKS: dict[str, dict[str, partial]] = {
    "segmentation": {
        "clean": partial(Clean),
        "cityscapes-c": partial(Corrupted, avoid_acdc=True),
        "corruptions": partial(Corrupted),
        "low-light": partial(LowLight),
        "adversarial": partial(Adversarial),
        **{name: partial(Clean, street_set=name) for name in STREET_SETS},
    },
    "classification": {
        "clean": partial(clean.Clean),
        "corruptions": partial(clean.Corrupted),
        "imagenet-c": partial(imagenet_c.ImageNetC),
        "imagenet-a": partial(imagenet.ImageNetA),
        "imagenet-r": partial(imagenet.ImageNetR),
        "imagenet-p": partial(imagenet_p.ImageNetP),
    },
}
# The flags and keywords of `test` itself, and the keys that an identity holds beside the options.
_TAKEN = (
    "accept_changes benchmark cfg_options checkpoint command config debug device force help key launcher model models "
    "name overwrite quiet resume temperature weights work_dir indices labels photos pipeline sets source"
)


def register(name: str, task: str = "segmentation") -> Callable[[Kind], Kind]:
    """A class decorator that makes a benchmark a choice of `--benchmark`, and the fields of its `Options` flags."""
    check_choice("task", task, BENCHMARKS)

    def add(kind: Kind) -> Kind:
        if taken := declared(kind.Options).keys() & _TAKEN.split():
            raise InputError(
                f"`{min(taken)}` is already a flag of `mmseg-tapadl test`. Rename that option of {kind.__name__}."
            )
        source_hash(kind)  # which reads the source now, while the file still holds the code that runs
        BENCHMARKS[task][name] = partial(kind)
        return kind

    return add


def default_benchmark(cfg: Config) -> str:
    return cfg.get("benchmark") or ("acdc" if cityscapes_for_acdc(cfg) else "clean")


def benchmark_options(name: str, cfg: Config, keywords: Mapping[str, Any]) -> Benchmark.Options:
    """The checked options of a benchmark of the config's task. This needs no data."""
    return _maker(name, cfg).func.Options.of(keywords)


def build_benchmark(name: str, cfg: Config, keywords: Mapping[str, Any]) -> Benchmark:
    with scope_of(cfg):
        benchmark = _maker(name, cfg)(cfg, benchmark_options(name, cfg, keywords))
    benchmark.name = name
    return benchmark


def _maker(name: str, cfg: Config) -> Any:
    task = "classification" if is_classification(cfg) else "segmentation"
    if not isinstance(name, str) or name not in BENCHMARKS[task]:
        raise InputError(
            f"{name} is not a benchmark for {task}. Set --benchmark to one of {', '.join(BENCHMARKS[task])}, or add "
            "the module of your own benchmark to the config's `custom_imports`."
        )
    return BENCHMARKS[task][name]
