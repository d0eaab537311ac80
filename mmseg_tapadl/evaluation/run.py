"""From models to their entries in results.json: `score`, and `evaluate`, which loads a model first."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine import dist
from mmengine.config import Config
from torch import nn

from mmseg_tapadl.benchmarks.base import Benchmark
from mmseg_tapadl.benchmarks.table import benchmark_options, build_benchmark, default_benchmark
from mmseg_tapadl.compat.installation import require_sound
from mmseg_tapadl.config import load_config, loader_of
from mmseg_tapadl.datasets.table import find_sets
from mmseg_tapadl.description import digest
from mmseg_tapadl.engine.distributed import reporting_lost_ranks
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import provenance, terminal
from mmseg_tapadl.evaluation.scoring import Scoring, data_config, score_together
from mmseg_tapadl.files import short_name
from mmseg_tapadl.inference import Predictor, load
from mmseg_tapadl.inference.loading import cacheable, default_folder
from mmseg_tapadl.inference.openmmlab import wrap
from mmseg_tapadl.ranks import on_first_rank
from mmseg_tapadl.text import counted

ModelSource = nn.Module | str | Path
Device = str | torch.device | None


def score(
    model: ModelSource | Sequence[ModelSource],
    benchmark: str | None = None,
    *,
    work_dir: str | Path | Sequence[str | Path] | None = None,
    config: str | Path | Config | Sequence[str | Path | Config | None] | None = None,
    device: Device = None,
    name: str | Sequence[str] | None = None,
    key: str | None = None,
    force: bool | None = None,
    overwrite: bool = False,
    accept_changes: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Any:
    """Run a benchmark, add it to `work_dir/results.json`, and return that entry (None on other ranks than the first).

    Args:
        model: a `Predictor`, or a path that `load` takes. A list of them is scored in one pass over the images, and
            gives a list of entries.
        benchmark: "all" scores every street set below `data_root`, and returns their entries by name. If a set
            cannot be scored, the others are scored and saved before its error is raised.
        work_dir: the folder for the result. Several models each get a folder in it, unless it is a list of as many.
        config: names the data, where that is not the model's own test set or a street set. It may be a list too.
        device: where the model runs. By default a path is loaded onto the CPU, and a `Predictor` stays where it is.
        name: the model's, in reports, or a list of names.
        key: the entry's, in results.json.
        force: whether to score finished sets again. By default that is done for a model in memory, as a hook or
            an attribute can change it unseen. False continues a killed run.
        overwrite: replace the output of other work, in `show_dir` and under `key`.
        accept_changes: score although the model and the data name their classes differently.
        quiet: print nothing.
        options: the benchmark's flags of `mmseg-tapadl test`, such as `data_root` and `max_images`.
    """
    require_sound()
    several = isinstance(model, list | tuple)
    sources: list = list(model) if isinstance(model, list | tuple) else [model]
    if not sources:
        raise InputError("The list of models is empty.")
    if key == "version":
        raise InputError("`version` is a reserved key in results.json. Choose another --key.")
    if key and benchmark == "all":
        raise InputError("--key names one entry, and `--benchmark all` writes several. Drop one of them.")
    cfgs = [each and load_config(each) for each in _one_each(config, len(sources), "config")]
    models, own_options, filed = [], [], []
    for source, cfg, own_name in zip(sources, cfgs, _one_each(name, len(sources), "--name"), strict=True):
        found, own = resolve_options(as_predictor(source, cfg, device, accept_changes), options)
        models.append(found.using(name=own_name or found.name))
        filed.append(found.using(name=own_name or default_folder(found).name))  # under the name of its folder
        own_options.append(own)
    if len({each.segments for each in models}) > 1:
        raise InputError("A classifier and a segmentor need different data. Score them in two commands.")
    folders = _work_folders(filed, work_dir, several)
    if several and options.get("show_dir"):
        for own, folder in zip(own_options, _work_folders(filed, options["show_dir"], several), strict=True):
            own["show_dir"] = folder
    speaks = not quiet and dist.is_main_process()

    def score_on(name: str | None, options_by_model: Sequence[Mapping[str, Any]]) -> list[dict]:
        """Each model's entry for one benchmark."""
        benchmarks: dict[str, Benchmark] = {}  # models with equal data share one
        scorings = []
        for each, cfg, own, folder in zip(models, cfgs, options_by_model, folders, strict=True):
            data = data_config(each, cfg, own)
            chosen = name or default_benchmark(data)
            same = digest([chosen, vars(benchmark_options(chosen, data, own)), loader_of(data)])
            if same not in benchmarks:
                benchmarks[same] = build_benchmark(chosen, data, own)
            scorings.append(Scoring(each, benchmarks[same], data, folder, overwrite))
            if speaks:
                print(f"Scoring {each.name} on {provenance.summary(each)}.", file=sys.stderr)
        score_together(scorings, force, quiet)
        entries = [on_first_rank(scoring.save, key) for scoring in scorings]
        if speaks:
            print(*map(terminal.describe, entries, folders), sep="\n")
        return entries

    with reporting_lost_ranks():
        if benchmark == "all":
            results = _score_all(score_on, own_options, folders, speaks)
        else:
            results = score_on(benchmark, own_options)
    if not dist.is_main_process():
        return None
    return results if several else results[0]


def evaluate(
    config: str | Path | Config | None,
    checkpoint: str | Path | nn.Module,
    work_dir: str | Path | None,
    benchmark: str | None = None,
    *,
    device: str | torch.device = "cpu",
    weights: str | None = None,
    accept_changes: bool = False,
    **keywords: Any,
) -> Any:
    """`mmseg-tapadl test` from Python: `load`, and then `score`, which explains the other keywords.

    `checkpoint` may also be a built model, which stays on its device and is put in evaluation mode.
    """
    cfg = None if config is None else load_config(config)
    if not isinstance(checkpoint, nn.Module):
        checkpoint = cacheable(load(cfg, checkpoint, device, weights=weights, accept_changes=accept_changes))
    elif weights:
        raise InputError("`weights` applies only to a checkpoint, and this model is already loaded.")
    return score(checkpoint, benchmark, work_dir=work_dir, config=cfg, accept_changes=accept_changes, **keywords)


def as_predictor(source: ModelSource, cfg: Config | None, device: Device, accept_changes: bool) -> Predictor:
    """A path, a built MMSegmentation model or a Predictor, as a Predictor in evaluation mode."""
    if isinstance(source, str | Path):
        model = cacheable(load(cfg, source, device or "cpu", accept_changes=accept_changes))
    elif isinstance(source, Predictor):
        model = source
    elif hasattr(source, "test_step") and (own := getattr(source, "cfg", None) or cfg):
        model = wrap(source, own)
    else:
        raise InputError(
            f"A bare {type(source).__name__} does not say how its input is normalised, nor what its classes are. "
            "Wrap it: mmseg_tapadl.Predictor(module, classes=..., mean=..., std=...)."
        )
    if device is not None:
        model = model.to(device)
    return model.using(names_classes=model.names_classes and not accept_changes).eval()


def resolve_options(model: Predictor, options: Mapping[str, Any]) -> tuple[Predictor, dict[str, Any]]:
    """The model and the options, each with the inference settings that the other asks for."""
    tta, compiled = options.get("tta") or model.tta, options.get("compile") or model.compiled
    amp = options.get("amp_dtype") or options.get("amp") or model.amp
    bit_depth = options.get("bit_depth")
    if bit_depth is None and model.cfg is None:
        bit_depth = model.bit_depth
    resolved = dict(options, tta=tta, amp=amp, compile=compiled, bit_depth=bit_depth)
    return model.using(tta=tta, amp=amp, compiled=compiled), resolved


def _score_all(score_on: Any, options: Sequence[Mapping], folders: Sequence[Path], speaks: bool) -> list[dict]:
    """Each model's entries by name, of every street set below the data root."""
    results: list[dict] = [{} for _ in options]
    failures = []
    for name, root in find_sets(options[0].get("data_root") or "data").items():
        own = [dict(each, data_root=root) for each in options]
        if options[0].get("show_dir"):
            own = [dict(each, show_dir=Path(each["show_dir"], name)) for each in own]
        try:
            for entries, entry in zip(results, score_on(name, own), strict=True):
                entries[name] = entry
        except InputError as error:
            failures.append(f"{name}: {error}")
            if speaks:
                print(f"Skipping {failures[-1]}", file=sys.stderr)
    if speaks and results[0]:
        print(*map(terminal.overview, (entries.values() for entries in results), folders), sep="\n")
    if failures:
        scored = f"Scored and saved {', '.join(results[0])}. " if results[0] else ""
        raise InputError("\n".join([f"{scored}These sets could not be scored:", *failures]))
    return results


def _one_each(value: Any, count: int, setting: str) -> list:
    """A list with an item for each model, from such a list or from one value for all."""
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise InputError(f"`{setting}` is given {len(value)} times for {counted(count, 'model')}.")
    return list(value)


def _work_folders(models: Sequence[Predictor], work_dir: Any, several: bool) -> list[Path]:
    """Each model's folder. A results.json holds one set of weights, so models that would share one get subfolders."""
    given = _one_each(work_dir, len(models), "--work-dir")
    folders = [Path(own or Path("work_dirs", model.name)) for own, model in zip(given, models, strict=True)]
    places = [folder.resolve() for folder in folders]
    parent_of_all = several and isinstance(work_dir, str | Path)
    return [
        folder / name if parent_of_all or places.count(place) > 1 else folder
        for folder, place, name in zip(folders, places, _folder_names(models), strict=True)
    ]


def _folder_names(models: Sequence[Predictor]) -> list[str]:
    """Each model's name. Models of one name are called by the ends of their files' paths, or else numbered."""
    names = []
    for model in models:
        sources = [other.source for other in models if other.name == model.name]
        name = model.name
        if len(sources) > 1 and all(sources):
            name = short_name(Path(model.source or ""), [Path(source or "") for source in sources])
        names.append(re.sub(r"[^\w.+=-]+", "-", name.removesuffix(".pth")).strip(".-") or "model")
    folded = [name.casefold() for name in names]
    return [f"{name}-{n}" if folded.count(name.casefold()) > 1 else name for n, name in enumerate(names, 1)]
