"""Images as they are, as a whole and by their conditions, such as fog or night."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from mmengine.config import Config

from mmseg_tapadl.benchmarks.base import Benchmark, Records
from mmseg_tapadl.benchmarks.confidence import calibration_by
from mmseg_tapadl.benchmarks.intervals import resampled_sums
from mmseg_tapadl.benchmarks.iou import defined_mean, mean_iou
from mmseg_tapadl.benchmarks.result import Breakdown, Result, columns_of, labelled
from mmseg_tapadl.benchmarks.segmentation.base import Segmentation, cityscapes_for_acdc
from mmseg_tapadl.datasets.conditions import UNKNOWN
from mmseg_tapadl.errors import InputError


class Clean(Segmentation):
    """The config's test set, as the one set `clean` or as a set for each condition.

    `mIoU` pools the pixels of all images, and `mean_mIoU` is the mean over the conditions.
    """

    def __init__(self, cfg: Config, options: Benchmark.Options, street_set: str = "") -> None:
        super().__init__(cfg, options, street_set or cityscapes_for_acdc(cfg))
        self.sets = dict(self.samples.conditions) or dict(clean=range(len(self.samples)))
        if taken := self.sets.keys() & {"mIoU", "mean_mIoU"}:
            raise InputError(f"{min(taken)} is the name of a score. Give that condition another name.")

    def per_image(self, records: Records, key: str) -> np.ndarray:
        """One array of the records, with a row for each image in the data set's order."""
        order = np.argsort(np.concatenate([list(indices) for indices in self.sets.values()]))
        return np.concatenate([records(name)[key] for name in self.sets])[order]

    def summarise(self, records: Records) -> Result:
        result, by_set = self.new_result(records), [records(name) for name in self.sets]
        counts = self.per_image(records, "counts")
        result.scores = labelled(dict(mIoU=mean_iou(resampled_sums(counts))))
        pooled = {key: np.concatenate([record[key] for record in by_set]) for key in ("counts", "bins")}
        overall = self.set_scores(dict(pooled, levels=np.sum([record["levels"] for record in by_set], 0)))
        self.add_details(result, overall, records, list(self.sets), lambda metric: metric(counts))
        parts = {}
        if self.samples.conditions:
            unknown = UNKNOWN if self.samples.kind == "acdc" else None  # a flat folder of ACDC names no condition
            parts = {name: self.resampled(name, records(name)["counts"]) for name in self.sets}
            result.details["conditions"] = {name: result.sets[name]["mIoU"] for name in self.sets if name != unknown}
            if unknown not in self.sets:
                result.scores |= labelled(dict(mean_mIoU=defined_mean(np.array(list(parts.values())))))
        present(result, parts)
        return result


def present(result: Result, parts: Mapping[str, Any]) -> None:
    """Add the tables and texts for a result's classes and conditions. `parts` holds each condition's resampled mIoU."""
    details, conditions = result.details, {name: result.sets[name] for name in result.details.get("conditions", ())}
    columns: dict[str, Any] = {key: details[key] for key in ("IoU", "precision", "recall") if key in details}
    columns |= {f"{name} IoU": scores["IoU"] for name, scores in conditions.items()}
    result.breakdowns.append(Breakdown("class", columns))
    if "conditions" in details:
        result.scores["mIoU"].label = "pooled mIoU"
        result.notes.append("The pooled mIoU counts the pixels of all images together.")
    if conditions:
        columns = dict(mIoU={name: parts[name] for name in conditions}, **columns_of(conditions, ("aAcc",)))
        result.breakdowns += [Breakdown("condition", columns), *calibration_by("condition", conditions)]
        result.facts.append(", ".join(f"{scores['images']} in {name}" for name, scores in conditions.items()))
