"""Fitting a model's temperature."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine import dist
from mmengine.config import Config
from scipy.interpolate import CubicSpline

from mmseg_tapadl.benchmarks.base import Record, Records
from mmseg_tapadl.benchmarks.segmentation.clean import Clean
from mmseg_tapadl.config import load_config, scope_of
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.table import STREET_SETS
from mmseg_tapadl.description import short_hashes
from mmseg_tapadl.engine.distributed import reporting_lost_ranks
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.evaluation.run import Device, as_predictor, resolve_options
from mmseg_tapadl.evaluation.scoring import Scoring, data_config, score_together
from mmseg_tapadl.files import writing_to
from mmseg_tapadl.inference import Predictor, temperature
from mmseg_tapadl.inference.prediction import sampled
from mmseg_tapadl.inference.predictor import STRIDE
from mmseg_tapadl.outputs import HIDDEN
from mmseg_tapadl.ranks import on_first_rank

_POWERS = np.linspace(-4, 4, 33)  # of 2: the temperatures that are tried. The loss is smooth between them
_LIMITS = 2.0 ** _POWERS[[0, -1]]


class Likelihood(Clean):
    """Clean data, on which an image's record is its summed cross-entropy at each temperature.

    It counts the pixels whose confidence is scored.
    """

    pooled = ()
    costly = True

    @torch.no_grad()
    def score(self, model: Predictor, name: str, items: list) -> list[Record]:
        (item,) = items
        logits = sampled(model.image_logits([item.views])[0], item.label.shape, STRIDE, model.align_corners)
        labels = item.label[None, ::STRIDE, ::STRIDE].to(logits.device, torch.int64)
        losses = [
            F.cross_entropy(logits[None] / 2**power, labels, ignore_index=IGNORE, reduction="none")
            for power in _POWERS.tolist()
        ]
        sums = torch.stack(losses).flatten(1).cpu().numpy().sum(1, dtype=np.float64)
        if not np.isfinite(sums).all():
            raise InputError(f"The model's output for {self.samples.infos[item.index]['name']} is not finite.")
        return [dict(losses=sums, pixels=np.array(int((labels != IGNORE).sum())))]

    def fit(self, records: Records) -> dict[str, float]:
        """The best `temperature`, and the mean cross-entropy without and with it."""
        losses, pixels = (sum(records(name)[key].sum(0) for name in self.sets) for key in ("losses", "pixels"))
        if not pixels:
            raise self.no_labels()
        curve, powers = CubicSpline(_POWERS, losses / pixels), np.linspace(_POWERS[0], _POWERS[-1], 80001)
        best = powers[curve(powers).argmin()]
        return dict(temperature=round(float(2**best), 4), loss_before=float(curve(0)), loss_after=float(curve(best)))


def calibrate(
    model: Predictor | str | Path,
    benchmark: str | None = None,
    *,
    config: str | Path | Config | None = None,
    device: Device = None,
    accept_changes: bool = False,
    save: bool | None = None,
    force: bool | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Predictor:
    """The model with the temperature under which the labels of a split are most likely. Its masks stay the same.

    Args:
        model: a `Predictor`, or a path that `load` takes.
        benchmark: a street set to fit on, in place of the model's own test set.
        config: names the data, as for `score`.
        device: where the model runs, as for `score`.
        accept_changes: go on although the model and the data name their classes differently.
        save: whether to save the temperature beside the model's file, where `load` finds it. By default that is done
            for a path, and not for a model in memory.
        force: whether to start anew after a stop, as for `score`.
        overwrite: replace a saved temperature that was fitted on other images.
        quiet: print nothing.
        options: the flags of `mmseg-tapadl calibrate`, such as `data_root`, `split` and `max_images`.
    """
    save = isinstance(model, str | Path) if save is None else save
    check_choice("--benchmark", benchmark or "clean", ("clean", *STREET_SETS))
    cfg = None if config is None else load_config(config)
    model, options = resolve_options(as_predictor(model, cfg, device, accept_changes), options)
    if save and model.source is None:
        raise InputError(f"{model.name} was not loaded from a file, so its temperature has no place to be saved.")
    if not model.segments:
        raise InputError(f"{model.name} is a classifier, and `calibrate` takes segmentors.")
    if not model.has_confidence:
        raise InputError(f"{model.name} gives no probabilities, so it has no temperature to fit.")
    cfg, path = data_config(model, cfg, options), temperature.fits_file(model)
    with tempfile.TemporaryDirectory() as scratch, reporting_lost_ranks(), scope_of(cfg):
        street_set = benchmark if benchmark in STREET_SETS else ""
        data = Likelihood(cfg, Likelihood.Options.of(dict(options, allow_test_photos=True, batch_size=1)), street_set)
        data.settings["powers"] = _POWERS
        folder = path.parent / HIDDEN / path.stem if save else Path(scratch)
        scoring = Scoring(model.using(fits={}), data, cfg, folder, overwrite)
        weights, images = scoring.model_identity["weights"], short_hashes(data.image_files())
        if save:
            earlier = temperature.read_fits(path).get(weights, {}).get(model.mode)
            if earlier and earlier["photos"] != images and not overwrite:
                raise InputError(
                    f"{path} holds a temperature that was fitted on other images ({earlier['data']}). "
                    "Add --overwrite to replace it."
                )
            on_first_rank(_make_folder, folder)
        score_together([scoring], force, quiet)
        fit: dict[str, Any] = on_first_rank(data.fit, scoring.records)
    fit.update(data=f"{data.samples.title}, {data.samples.split}", photos=images)
    if save:
        on_first_rank(temperature.store, path, weights, model.mode, fit)
        on_first_rank(partial(shutil.rmtree, folder, ignore_errors=True))
    if not quiet and dist.is_main_process():
        _say(fit, path if save else None)
    return model.using(fits=model.fits | {model.mode: fit})


def _make_folder(folder: Path) -> None:
    """Make the folder before the work, so that one that cannot be written shows at once."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)


def _say(fit: dict[str, Any], path: Path | None) -> None:
    print(f"Fitted on {fit['data']}, {len(fit['photos'])} images. The temperature is {fit['temperature']:g}.")
    if fit["temperature"] in _LIMITS:
        print("That is the end of the range that is tried.")
    print(f"The cross-entropy goes from {fit['loss_before']:.4f} to {fit['loss_after']:.4f}.")
    if path:
        print(f"Saved in {path}, which is used wherever this model is loaded.")
    print("Score another split to see what it gains, as this one flatters it.", file=sys.stderr)
