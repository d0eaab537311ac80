"""ImageNet-C, from its official files."""

from dataclasses import dataclass

import numpy as np
from mmengine.config import Config
from mmengine.dataset import Compose
from torch import Tensor

from mmseg_tapadl.benchmarks import corruption_grid
from mmseg_tapadl.benchmarks.base import Records
from mmseg_tapadl.benchmarks.classification.base import SECONDARY, after_loading, odd_name, without_geometry
from mmseg_tapadl.benchmarks.classification.imagenet import SIZE, WordNetFolders
from mmseg_tapadl.benchmarks.corruption_grid import CORRUPTION_SETTINGS, CorruptionOptions
from mmseg_tapadl.benchmarks.result import Result, labelled
from mmseg_tapadl.corruptions import PROTOCOLS, choose_sets
from mmseg_tapadl.corruptions.protocols import corruption_means, named_sets
from mmseg_tapadl.datasets.images import photo_size
from mmseg_tapadl.datasets.search import evenly_spaced
from mmseg_tapadl.errors import InputError

# AlexNet's error, averaged over the five severities (Hendrycks and Dietterich, ICLR 2019).
ALEXNET = {
    "gaussian_noise": 0.886428,
    "shot_noise": 0.894468,
    "impulse_noise": 0.922640,
    "defocus_blur": 0.819880,
    "glass_blur": 0.826268,
    "motion_blur": 0.785948,
    "zoom_blur": 0.798360,
    "snow": 0.866816,
    "frost": 0.826572,
    "fog": 0.819324,
    "brightness": 0.564592,
    "contrast": 0.853204,
    "elastic_transform": 0.646056,
    "pixelate": 0.717840,
    "jpeg_compression": 0.606500,
}


class ImageNetC(WordNetFolders):
    """The sets `<corruption>/<severity>` as downloaded. The four extra corruptions are scored if named, in no mean.

    AlexNet's errors are means of five severities, so a CE needs all five, and mCE needs all 15 of those.
    """

    @dataclass(frozen=True)
    class Options(CorruptionOptions, WordNetFolders.Options):
        unsupported = (*WordNetFolders.Options.unsupported, "protocol", *CORRUPTION_SETTINGS)

    kind, title, slow_to_load = "imagenet-c", "ImageNet-C", True

    def __init__(self, cfg: Config, options: Options) -> None:
        wanted = choose_sets("imagenet-c", options.corruptions, options.severities)
        if not wanted.keys() & ALEXNET:
            raise InputError(
                f"The extra corruptions count in no mean, so --corruptions needs one of {', '.join(ALEXNET)}."
            )
        super().__init__(cfg, options)
        required = bool(options.corruptions or options.severities)
        folders = self.find_each(named_sets(wanted), "<corruption>/<1 to 5>/<WordNet id>/*.JPEG", required)
        found = {name: tuple(n for n in severities if f"{name}/{n}" in folders) for name, severities in wanted.items()}
        self.chosen = {name: severities for name, severities in found.items() if severities}
        self.counted = {name: severities for name, severities in self.chosen.items() if name in ALEXNET}
        self.incomplete = self.counted != PROTOCOLS["imagenet-c"]
        self.use_folders(folders, without_geometry(self.test_pipeline))

    def inputs(self, name: str, index: int) -> Tensor:
        return self.unresized(Compose(self.steps[: after_loading(self.steps)])(self.state(name, index)))[None]

    def why_unofficial(self) -> str | None:
        names = (file for files in {id(files): files for files in self.files.values()}.values() for file in files)
        if reason := super().why_unofficial() or odd_name(names):
            return reason
        for path in (self.source(name, index) for name in self.sets for index in evenly_spaced(len(self.labels), 16)):
            if (size := photo_size(path)) != SIZE:
                return "{} is {} × {}, not 224 × 224".format(path, *size)
        return None

    def summarise(self, records: Records) -> Result:
        result, whole = self.new_result(records), PROTOCOLS["imagenet-c"]
        parts = corruption_means(self.resampled(records, "right"))
        errors = {name: (100 - parts[name]) / ALEXNET[name] for name in whole if self.counted.get(name) == whole[name]}
        rows = corruption_grid.by_corruption(result, self.chosen, "top1", self.mean_scores)
        for name, row in rows.items():
            row["CE"] = float(errors[name][0]) if name in errors else None
        scores = dict(mCE=np.mean(list(errors.values()), axis=0)) if self.counted == whole else {}
        result.scores = labelled(dict(scores, top1=np.mean([parts[name] for name in self.counted], axis=0)))
        result.secondary = labelled(self.mean_scores([rows[name] for name in self.counted], SECONDARY))
        corruption_grid.present(result, parts)
        return result
