"""The metric for validation during training."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from mmengine import dist
from mmengine.evaluator import BaseMetric
from mmseg.registry import METRICS

from mmseg_tapadl.benchmarks.iou import class_counts, class_iou, mean_iou, pixel_accuracy
from mmseg_tapadl.corruptions import protocol_mean
from mmseg_tapadl.corruptions.protocols import QUICK, ratio_estimate
from mmseg_tapadl.datasets.samples import class_names
from mmseg_tapadl.datasets.validation import ESTIMATE
from mmseg_tapadl.ranks import on_every_rank

_CLEAN = "clean"  # as the condition of a quick set's part: the same images without the corruption


class _Part(NamedTuple):
    """The images whose counts are summed together. What does not apply is empty."""

    set: str
    corruption: str
    condition: str


@METRICS.register_module()
class ExactIoUMetric(BaseMetric):
    """Unrounded `mIoU` and `aAcc` in percent, from running counts, the same on any number of processes.

    Each class adds `IoU/<class>`, which is NaN if it is neither labelled nor predicted. Each condition adds
    `<condition>/mIoU` and `<condition>/aAcc`, and `mean_mIoU` and `worst_mIoU` sum the conditions up. A further set of
    a `ValidationSets` puts its name in front, as in `acdc/night/mIoU`.
    """

    default_prefix = ""

    def __init__(self, prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._reset()

    def _reset(self) -> None:
        self._totals: dict[_Part, np.ndarray] = {}
        self._last: tuple[list[_Part], np.ndarray] | None = None
        self._seen = 0

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            prediction, label = sample["pred_sem_seg"]["data"], sample["gt_sem_seg"]["data"]
            counts = class_counts(prediction, label, len(self.dataset_meta["classes"]), sample.get("img_path", "?"))
            key = _Part(*(sample.get(name) or "" for name in ("validation_set", "corruption", "condition")))
            keys = [key, *(_Part(QUICK, name, _CLEAN) for name in sample.get("quick_sets", ()))]
            self._totals |= {key: self._totals.get(key, 0) + counts for key in keys}
            self._last = keys, counts
            self._seen += 1

    def evaluate(self, size: int) -> dict[str, float]:
        rank, world_size = dist.get_dist_info()
        if self._last and self._seen > len(range(rank, size, world_size)):
            keys, counts = self._last  # the sampler repeated an image to give every rank as many
            self._totals |= {key: self._totals[key] - counts for key in keys}
        metrics = self.compute_metrics(on_every_rank(lambda: self._totals))
        self._reset()
        return {f"{self.prefix}/{name}" if self.prefix else name: value for name, value in metrics.items()}

    def compute_metrics(self, results: list[dict[_Part, np.ndarray]]) -> dict[str, float]:
        """`results` holds each rank's totals."""
        parts = sorted({part for totals in results for part in totals})
        counts = {part: sum(totals.get(part, 0) for totals in results) for part in parts}
        metrics: dict[str, float] = {}
        for name in dict.fromkeys(part.set for part in parts if part.set != QUICK):
            own = {part: counts[part] for part in parts if part.set == name}
            scores = _scores(list(_pooled(own, "corruption").values()))
            conditions = {key: _scores([total]) for key, total in _pooled(own, "condition").items() if key}
            scores |= {f"{condition}/{key}": each[key] for condition, each in conditions.items() for key in each}
            if values := [each["mIoU"] for each in conditions.values() if np.isfinite(each["mIoU"])]:
                scores |= dict(mean_mIoU=float(np.mean(values)), worst_mIoU=min(values))
            metrics |= {f"{name}/{key}".lstrip("/"): value for key, value in scores.items()}
        if (clean := _pooled(counts, "set").get("")) is not None:
            by_class = zip(class_names(self.dataset_meta), class_iou(clean).tolist(), strict=True)
            metrics |= {f"IoU/{name}": value for name, value in by_class}
            if quick := {part: total for part, total in counts.items() if part.set == QUICK}:
                metrics[ESTIMATE] = _estimate(quick, clean)
        return metrics


def _estimate(counts: Mapping[_Part, Any], clean: np.ndarray) -> float:
    by_set = {
        part.corruption: ratio_estimate(*map(mean_iou, (own, counts[part._replace(condition=_CLEAN)], clean)))
        for part, own in counts.items()
        if part.condition != _CLEAN
    }
    return float(protocol_mean(by_set))


def _pooled(counts: Mapping[_Part, Any], field: str) -> dict[str, np.ndarray]:
    """The counts summed for each value of one field of `_Part`."""
    totals: dict[str, Any] = defaultdict(int)
    for part, own in counts.items():
        totals[getattr(part, field)] += own
    return totals


def _scores(counts: list[np.ndarray]) -> dict[str, float]:
    """The mean over the list, which has an entry for each corruption and severity."""
    stacked = np.stack(counts)
    return dict(mIoU=float(mean_iou(stacked).mean()), aAcc=float(pixel_accuracy(stacked).mean()))
