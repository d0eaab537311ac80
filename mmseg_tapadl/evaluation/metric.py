"""The metric for validation during training."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine import dist
from mmengine.evaluator import BaseMetric
from mmseg.registry import METRICS

from mmseg_tapadl.benchmarks.iou import class_iou, confusion, counts_of, mean_iou, pixel_accuracy
from mmseg_tapadl.corruptions import protocol_mean
from mmseg_tapadl.corruptions.protocols import QUICK, ratio_estimate
from mmseg_tapadl.datasets.conditions import OTHER, has_conditions
from mmseg_tapadl.datasets.samples import class_names
from mmseg_tapadl.datasets.validation import ESTIMATE
from mmseg_tapadl.ranks import on_every_rank

Totals = dict[tuple[str, str, str], Any]  # (validation set, condition or "" for all, corruption) -> summed counts
_CLEAN = "clean"  # as a condition of the quick sets: the same images without the corruption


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
        self._totals: Totals = defaultdict(int)
        self._last: Totals = {}  # what the latest image added
        self._seen = 0

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            prediction, label = sample["pred_sem_seg"]["data"], sample["gt_sem_seg"]["data"]
            counts = counts_of(confusion(prediction, label, len(self.dataset_meta["classes"]), sample.get("img_path")))
            name, condition, corruption = (sample.get(k) or "" for k in ("validation_set", "condition", "corruption"))
            self._last = {(name, "", corruption): counts, (name, condition or OTHER, corruption): counts}
            self._last |= {(QUICK, _CLEAN, quick_set): counts for quick_set in sample.get("quick_sets", ())}
            for key in self._last:
                self._totals[key] += counts
            self._seen += 1

    def evaluate(self, size: int) -> dict[str, float]:
        rank, world_size = dist.get_dist_info()
        if self._seen > len(range(rank, size, world_size)):  # the sampler repeated an image to give every rank as many
            for key, counts in self._last.items():
                self._totals[key] -= counts
        metrics = self.compute_metrics(on_every_rank(lambda: self._totals))
        self._totals, self._seen = defaultdict(int), 0
        return {f"{self.prefix}/{name}" if self.prefix else name: value for name, value in metrics.items()}

    def compute_metrics(self, results: list[Totals]) -> dict[str, float]:
        """The metrics from each rank's totals. A set with several corruptions gets the mean over them."""
        groups: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        for key in sorted({key for totals in results for key in totals}):
            groups[key[:2]][key[2]] = sum(totals.get(key, 0) for totals in results)
        quick, quick_clean = groups.pop((QUICK, ""), {}), groups.pop((QUICK, _CLEAN), {})
        with_conditions = {name for name, condition in groups if condition and has_conditions([condition])}
        groups = {key: own for key, own in groups.items() if not key[1] or key[0] in with_conditions}
        metrics, by_condition = {}, defaultdict(list)
        for (name, condition), by_corruption in groups.items():
            counts = np.stack(list(by_corruption.values()))
            metrics[name, condition, "mIoU"] = score = mean_iou(counts).mean()
            metrics[name, condition, "aAcc"] = pixel_accuracy(counts).mean()
            if condition and np.isfinite(score):
                by_condition[name].append(score)
        for name, scores in by_condition.items():
            metrics[name, "", "mean_mIoU"], metrics[name, "", "worst_mIoU"] = np.mean(scores), min(scores)
        found = {"/".join(filter(None, key)): float(value) for key, value in metrics.items()}
        if ("", "") in groups:
            clean = np.sum(list(groups["", ""].values()), 0)
            by_class = zip(class_names(self.dataset_meta), class_iou(clean).tolist(), strict=True)
            found |= {f"IoU/{name}": value for name, value in by_class}
            by_set = {key: ratio_estimate(*map(mean_iou, (quick[key], quick_clean[key], clean))) for key in quick}
            if by_set:
                found[ESTIMATE] = float(protocol_mean(by_set))
        return found
