"""Any data set as a camera would record it in less and less light."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from mmengine.config import Config

from mmseg_tapadl.benchmarks.base import Records
from mmseg_tapadl.benchmarks.iou import defined_mean, percent
from mmseg_tapadl.benchmarks.options import option
from mmseg_tapadl.benchmarks.result import Breakdown, Curves, Result, labelled
from mmseg_tapadl.benchmarks.segmentation.base import Segmentation, cityscapes_for_acdc
from mmseg_tapadl.corruptions.apply import SEVERITIES, check_severity, image_seed
from mmseg_tapadl.datasets.samples import change_photo

_FULL_WELL = 16_000  # the electrons of a white pixel in the original light
_READ_NOISE = 2.0  # electrons
_SENSITIVITY = np.array([0.6, 1.0, 0.5], np.float32)  # of blue, green and red, which white balance evens out
_LEVELS = 1023  # of a 10-bit converter
_CAST = 0.06  # for each severity, the deviation of the logarithm of the error in a channel's white balance


def darken(image: np.ndarray, severity: int, seed: int) -> np.ndarray:
    """An (H, W, 3) uint8 BGR image in a quarter of the light for each severity. The gain makes up half of the stops."""
    random = np.random.RandomState(seed)  # whose stream is frozen across NumPy's releases
    cast = np.exp(random.normal(0, _CAST * severity, 3))
    values = np.arange(256) / 255
    linear = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4).astype(np.float32)
    electrons = random.poisson(linear[image] * _SENSITIVITY * (_FULL_WELL / 4**severity))
    raw = (electrons + random.normal(0, _READ_NOISE, image.shape)) * (2**severity / _FULL_WELL)
    levels = (raw * _LEVELS).round().clip(0, _LEVELS).astype(np.intp)
    balanced = (np.arange(_LEVELS + 1)[:, None] / _LEVELS * cast / _SENSITIVITY).clip(max=1)
    encoded = np.where(balanced <= 0.0031308, 12.92 * balanced, 1.055 * balanced ** (1 / 2.4) - 0.055)
    return (255 * encoded).round().astype(np.uint8)[levels, np.arange(3)]


class LowLight(Segmentation):
    """The config's test set as the sets `clean` and `low_light/<severity>`, darkened before any resize."""

    @dataclass(frozen=True)
    class Options(Segmentation.Options):
        severities: Sequence[int] | None = option(None, "use only these severities, from 1 to 5", selects=True)
        seed: int | None = option(None, "the random seed (default: 0)")

    slow_to_load = changes_images = True

    def __init__(self, cfg: Config, options: Options) -> None:
        for severity in sorted(options.severities or ()):
            check_severity(severity)
        super().__init__(cfg, options, cityscapes_for_acdc(cfg))
        self.dark = {f"low_light/{severity}": severity for severity in sorted(options.severities or SEVERITIES)}
        self.sets = dict.fromkeys(["clean", *self.dark], range(len(self.samples)))
        self.settings["seed"] = options.seed or 0

    def group(self, name: str) -> str:
        return "low light"

    def photo(self, name: str, index: int) -> dict:
        state = self.samples.photo(index)
        if name == "clean":
            return state
        seed = image_seed(self.settings["seed"], state["img_path"], "low_light", self.dark[name])
        return change_photo(state, partial(darken, severity=self.dark[name], seed=seed))

    def summarise(self, records: Records) -> Result:
        result = self.new_result(records, ", in low light", list(self.dark))
        result.partial |= len(self.dark) < len(SEVERITIES)
        counts = {name: records(name)["counts"] for name in self.sets}
        by_severity = {str(severity): self.resampled(name, counts[name]) for name, severity in self.dark.items()}
        mean, clean = defined_mean(np.array(list(by_severity.values()))), self.resampled("clean", counts["clean"])
        result.scores = labelled(dict(mIoU=mean, clean_mIoU=clean, retention=percent(mean, clean)))
        result.scores["mIoU"].label = "low-light mIoU"
        overall, dark = self.mean_scores([result.sets[name] for name in self.dark]), list(self.dark)
        stacked = np.array([counts[name] for name in dark])
        self.add_details(result, overall, records, dark, lambda metric: defined_mean(metric(stacked)))
        steps = {severity: {"low light": values} for severity, values in by_severity.items()}
        result.curves.append(Curves("corruption", steps, metric="mIoU", step="severity", clean=float(clean[0])))
        result.breakdowns.append(Breakdown("class", {"IoU": overall["IoU"], "clean IoU": result.sets["clean"]["IoU"]}))
        result.facts.append(f"severity {', '.join(by_severity)}, seed {self.settings['seed']}")
        result.notes.append(
            "The scores are means over the severities. Simulated darkness does not replace real nights."
        )
        return result
