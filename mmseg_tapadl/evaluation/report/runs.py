"""The results of a report: each entry as a run, a set of weights as a trial, and the seeds of one recipe as a model."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from mmseg_tapadl.benchmarks.caveats import Caveat, applicable
from mmseg_tapadl.benchmarks.identity import why_incomparable
from mmseg_tapadl.benchmarks.result import Result, Score
from mmseg_tapadl.description import digest
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.sweep_folder import read_state, seed_of
from mmseg_tapadl.evaluation.results import FILE_NAME, read_result
from mmseg_tapadl.files import short_name

Item = TypeVar("Item")
FEWEST_IMAGES = 10  # for a verdict: resamples of fewer images give intervals that are far too narrow
_OF_WINDOWS = ("mode", "crop_size", "stride", "window_batch")


@dataclass
class Run:
    """One entry of a results.json. `colour` numbers the models of a page, each of which keeps its own."""

    path: Path
    key: str
    entry: dict[str, Any]
    label: str = ""
    colour: int = 0

    @cached_property
    def result(self) -> Result:
        return Result.of(self.entry)

    @cached_property
    def caveats(self) -> list[Caveat]:
        return applicable(self.entry)

    @property
    def name(self) -> str:
        return str(self.entry["model"]["name"])

    @property
    def weights(self) -> str:
        return str(self.entry["model"]["weights_sha256"] or self.path)

    @property
    def status(self) -> str:
        """The labels of its caveats. They stand in each row of its scores, so that they survive in a copy."""
        return ", ".join(dict.fromkeys(["measured", *(each.label for each in self.caveats if each.label)]))

    @property
    def data_labels(self) -> list[str]:
        """The short forms of the caveats that hold for every model."""
        return [each.label for each in self.caveats if each.label and each.of_the_data]

    @property
    def facts(self) -> list[str]:
        """Short phrases on what was scored."""
        dataset = self.result.dataset
        count = f"{dataset['images']:,}"
        if dataset["images"] < dataset["total_images"]:
            count += f" of {dataset['total_images']:,}"
        return [f"{count} {dataset.get('unit', 'images')}", *self.data_labels, *self.result.facts]


@dataclass
class Trial:
    """One set of weights and its runs by key. One that failed or is unfinished has none.

    Trials of one name are seeds of one model only if they have the same `recipe`, and different seeds that are known.
    """

    name: str
    path: Path
    runs: dict[str, Run]
    seed: int | None
    recipe: str | None
    failure: str | None = None
    marks: Sequence[str] = ()
    extras: dict[str, float] = field(default_factory=dict)  # numbers that are no scores, such as attention's stability

    @property
    def weights(self) -> str | None:
        return next((run.weights for run in self.runs.values()), None)

    @property
    def training(self) -> dict[str, Any]:
        return next((run.entry["training"] for run in self.runs.values()), {})


@dataclass
class Model:
    """A row of the main table: the trials of one name and recipe, one for each seed."""

    name: str
    trials: list[Trial]
    label: str = ""

    @property
    def scored(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.runs]

    @property
    def runs(self) -> list[Run]:
        return [run for trial in self.trials for run in trial.runs.values()]

    @property
    def extras(self) -> dict[str, list[float]]:
        """Each of the trials' `extras`, with its value for each seed."""
        names = dict.fromkeys(name for trial in self.scored for name in trial.extras)
        return {name: [trial.extras[name] for trial in self.scored if name in trial.extras] for name in names}

    @property
    def status(self) -> str:
        """How many seeds have failed or are unfinished. Empty if every seed has its scores."""
        counts = Counter("failed" if trial.failure else "unfinished" for trial in self.trials if not trial.runs)
        if len(counts) == 1 and not self.scored:
            return next(iter(counts))
        return ", ".join(f"{count} of {len(self.trials)} {word}" for word, count in counts.items())


def read_trials(path: Path) -> list[Trial]:
    """The trials of a results.json. In a sweep's folder, that file need not exist."""
    state, seed = read_state(path.parent), seed_of(path.parent)
    if state and (state.failure or not path.exists()):
        return [Trial(state.arm, path, {}, seed, state.recipe, state.failure)]
    trials: dict[tuple[str, str], Trial] = {}
    for key, entry in read_result(path).items():
        run, training = Run(path, key, entry), entry["training"]
        with blaming([run]):
            why_incomparable(entry, entry)  # so that a damaged entry is not blamed on the one that it is compared with
            if state and path.name == FILE_NAME:
                trial = Trial(state.arm, path, {}, seed, state.recipe, marks=state.marks)
            else:
                recipe = digest([training.get("recipe"), entry["model"].get("definition")])
                trial = Trial(run.name, path, {}, training.get("seed", seed), recipe)
            trials.setdefault((trial.name, run.weights), trial).runs[key] = run
    return list(trials.values())


def comparable_models(trials: Iterable[Trial]) -> list[list[Model]]:
    """A list of models for each main table. Within one, all runs of a key are comparable."""
    trials = [replace(trial, runs=dict(trial.runs)) for trial in trials]  # gathering adds to them
    parts = _partition([trial for trial in trials if trial.runs], _clash) or [[]]
    for trial in trials:
        if not trial.runs:  # it goes with the other seeds of its arm
            next((part for part in parts if trial.name in (other.name for other in part)), parts[0]).append(trial)
    places = {id(trial): place for place, trial in enumerate(trials)}
    return [_gather(sorted(part, key=lambda trial: places[id(trial)])) for part in parts if part]


def comparable_runs(runs: Sequence[Run]) -> list[list[Run]]:
    """A list of runs for each section. Within one, all are comparable, and have labels and colours of their own."""
    paths: dict[tuple[str, str], Path] = {}
    for run in runs:
        paths.setdefault((run.name, run.weights), run.path)
    labels = _tell_apart([name for name, _ in paths], list(paths.values()))
    groups = _partition(runs, lambda first, second: why_incomparable(first.entry, second.entry))
    for group in groups:
        numbers = [list(paths).index((run.name, run.weights)) for run in group]
        # One model may be in a group twice, say with and without --amp.
        own = _tell_apart([labels[number] for number in numbers], [run.path for run in group])
        for place, (run, number, label) in enumerate(zip(group, numbers, own, strict=True)):
            run.label = f"{label} ({run.key})" if own.count(label) > 1 else label
            run.colour = len(paths) + place if number in numbers[:place] else number
    return groups


def warnings_of(runs: Sequence[Run]) -> list[str]:
    """What limits the meaning of all these comparable runs."""
    entries = [run.entry for run in runs]
    definitions = [own["model"]["definition"] or {} for own in entries]
    networks = [own for own in entries if not own["model"].get("masks")]  # finished masks pass through no pipeline
    settings: dict[str, list] = {
        "precision": [(own["settings"].get("amp"), own["model"].get("precision") == "int8") for own in entries],
        "compilation": [bool(own["settings"].get("compile")) for own in entries],
        "test pipeline": [own["settings"].get("pipeline") for own in networks],
        "sliding windows": [own["model"]["windows"] for own in networks],
        "test_cfg": [
            {key: value for key, value in (model["test_cfg"] or {}).items() if key not in _OF_WINDOWS}
            for model in definitions
            if "test_cfg" in model  # an exported or wrapped model has none
        ],
        "corruption library": [_library(run) for run in runs],
    }
    found = [each.sentence for each in runs[0].caveats if each.of_the_data]
    if mixed := [name for name, values in settings.items() if len({json.dumps(v, sort_keys=True) for v in values}) > 1]:
        found.append(f"These runs differ in {' and '.join(mixed)}, so a difference is not due to the weights alone.")
    return found


def verdict(gain: Score, lower_is_better: bool, images: int) -> str:
    low, high = gain.interval
    if images < FEWEST_IMAGES:
        return "too few images"
    if math.isnan(low):
        return "no interval"
    if low <= 0 <= high:
        return "within noise"
    return "better" if (low > 0) != lower_is_better else "worse"


@contextmanager
def blaming(runs: Sequence[Run]) -> Iterator[None]:
    """Turn an error into one that names these runs' files. `read_result` checks only the outline of an entry."""
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        names = " or ".join(dict.fromkeys(str(run.path) for run in runs))
        raise InputError(
            f"The entry `{runs[0].key}` of {names} is not as `mmseg-tapadl test` writes it "
            f"({type(error).__name__}: {error}). Run that again to rewrite it."
        ) from error


def _partition(items: Iterable[Item], clash: Callable[[Item, Item], Any]) -> list[list[Item]]:
    """Lists of items that do not clash. Each item joins the first one that can take it."""
    parts: list[list[Item]] = []
    for item in items:
        if (part := next((part for part in parts if not any(clash(other, item) for other in part)), None)) is None:
            parts.append(part := [])
        part.append(item)
    return parts


def _tell_apart(names: Sequence[str], paths: Sequence[Path]) -> list[str]:
    """Each name, with the end of its path where the same name has other paths too."""
    labels = []
    for name, path in zip(names, paths, strict=True):
        others = [own for other, own in zip(names, paths, strict=True) if other == name]
        labels.append(f"{name} ({short_name(path, others)})" if len(set(others)) > 1 else name)
    return labels


def _clash(trial: Trial, other: Trial) -> bool:
    if len({run.entry["task"] for run in (*trial.runs.values(), *other.runs.values())}) > 1:
        return True
    return any(why_incomparable(trial.runs[key].entry, other.runs[key].entry) for key in trial.runs.keys() & other.runs)


def _gather(trials: Sequence[Trial]) -> list[Model]:
    models: list[Model] = []
    for trial in trials:
        namesakes = [model for model in models if model.name == trial.name]
        twins = (other for model in namesakes for other in model.scored if other.weights == trial.weights)
        if twin := next((other for other in twins if not other.runs.keys() & trial.runs.keys()), None):
            twin.runs |= trial.runs  # the same weights, scored on further benchmarks in another folder
        elif model := next((model for model in namesakes if _is_another_seed(trial, model)), None):
            model.trials.append(trial)
        else:
            models.append(Model(trial.name, [trial]))
    labels = _tell_apart([model.name for model in models], [model.trials[0].path for model in models])
    return [replace(model, label=label) for model, label in zip(models, labels, strict=True)]


def _is_another_seed(trial: Trial, model: Model) -> bool:
    seeds = [trial.seed, *(other.seed for other in model.trials)]
    batches = {each.training.get("total_batch") for each in (trial, *model.trials)}
    alike = trial.recipe == model.trials[0].recipe and len(batches - {None}) < 2
    return alike and None not in seeds and len(set(seeds)) == len(seeds)


def _library(run: Run) -> Any:
    """The version that made the corrupted pixels, if there are any and they were made here."""
    settings = run.entry["settings"]
    if isinstance(settings.get("stored"), dict):
        return settings["stored"]["library"]
    return run.entry["versions"].get("imagecorruptions-imaug") if "channel_order" in settings else None
