"""How likely a model finds the labels at each temperature, from which `calibrate` takes the best."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.interpolate import CubicSpline

from mmseg_tapadl.benchmarks.base import Record, Records
from mmseg_tapadl.benchmarks.segmentation.clean import Clean
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.prediction import sampled
from mmseg_tapadl.inference.predictor import STRIDE

_POWERS = np.linspace(-4, 4, 33)  # of 2: the temperatures that are tried. The loss is smooth between them
LIMITS = 2.0 ** _POWERS[[0, -1]]


class Likelihood(Clean):
    """Clean data, on which an image's record is its summed cross-entropy at each temperature.

    It counts the pixels whose confidence is scored.
    """

    pooled = ()
    costly = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.batch_size, self.settings["powers"] = 1, _POWERS

    def check_model(self, model: Predictor) -> None:
        if not model.has_confidence:
            raise InputError(f"{model.name} gives no probabilities, so it has no temperature to fit.")
        super().check_model(model)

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
            raise InputError(
                f"Every pixel of the labels in {self.samples.root} is ignored. Choose a split with labels."
            )
        curve, powers = CubicSpline(_POWERS, losses / pixels), np.linspace(_POWERS[0], _POWERS[-1], 80001)
        best = powers[curve(powers).argmin()]
        return dict(temperature=round(float(2**best), 4), loss_before=float(curve(0)), loss_after=float(curve(best)))
