"""ImageNet-P: how often the prediction flips within a video of a slowly changing image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor

from mmseg_tapadl.benchmarks.base import Record, Records
from mmseg_tapadl.benchmarks.classification.base import without_geometry
from mmseg_tapadl.benchmarks.classification.imagenet import SIZE, WordNetFolders
from mmseg_tapadl.benchmarks.options import option
from mmseg_tapadl.benchmarks.result import Breakdown, Result, labelled
from mmseg_tapadl.datasets.search import evenly_spaced
from mmseg_tapadl.datasets.video import Video
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor

# AlexNet's flip probabilities (Hendrycks and Dietterich, ICLR 2019).
ALEXNET = {
    "gaussian_noise": 0.23653,
    "shot_noise": 0.30062,
    "motion_blur": 0.09297,
    "zoom_blur": 0.05942,
    "snow": 0.11928,
    "brightness": 0.04889,
    "translate": 0.11007,
    "rotate": 0.13104,
    "tilt": 0.07050,
    "scale": 0.23531,
}
_FRAMES = 31
_MAX_PIXELS = 2**26  # in all frames of one video, which are held at once


class ImageNetP(WordNetFolders):
    """A set of videos for each perturbation. A video's record is `flips`: the share of its comparisons that differ.

    mFR is the mean of all ten, so a run of fewer has none.
    """

    @dataclass(frozen=True)
    class Options(WordNetFolders.Options):
        corruptions: Sequence[str] | None = option(None, "only these perturbations", choices=ALEXNET, selects=True)

    kind, title, slow_to_load = "imagenet-p", "ImageNet-P", True

    def __init__(self, cfg: Config, options: Options) -> None:
        super().__init__(cfg, options)
        wanted = [name for name in ALEXNET if name in (options.corruptions or ALEXNET)]
        folders = self.find_each(wanted, "<perturbation>/<WordNet id>/*.mp4", required=bool(options.corruptions))
        self.incomplete = len(folders) < len(ALEXNET)
        self.batch_size = max(1, self.batch_size // _FRAMES)
        self.use_folders(folders, without_geometry(self.test_pipeline), suffixes=(".mp4",))

    def inputs(self, name: str, index: int) -> Tensor:
        return torch.stack([self.unresized(dict(img=frame)) for frame in read_video(self.source(name, index))])

    def score(self, model: Predictor, name: str, items: list) -> list[Record]:
        videos = self.logits(model, name, items).argmax(1).split([len(frames) for frames, _ in items])
        return [dict(flips=np.array(flip_probability(classes.numpy(), name))) for classes in videos]

    def set_scores(self, record: Record) -> dict[str, Any]:
        return dict(FP=100 * float(record["flips"].mean()), images=len(record["flips"]))

    def why_unofficial(self) -> str | None:
        if reason := super().why_unofficial():
            return reason
        for name in self.sets:
            expected = (41 if name == "translate" else _FRAMES, *SIZE)
            for path in (self.source(name, index) for index in evenly_spaced(len(self.labels), 4)):
                if np.shape(read_video(path))[:3] != expected:
                    return "{} is not {} frames of {} × {}".format(path, *expected)
        return None

    def summarise(self, records: Records) -> Result:
        result, flips = self.new_result(records), self.resampled(records, "flips")
        rates = {name: values / ALEXNET[name] for name, values in flips.items()}
        scores = dict(mFR=np.mean(list(rates.values()), axis=0)) if rates.keys() == ALEXNET.keys() else {}
        result.scores = labelled(dict(scores, mFP=np.mean(list(flips.values()), axis=0)))
        rows = {name: dict(FP=float(flips[name][0]), FR=float(rates[name][0])) for name in flips}
        result.details["perturbations"] = rows
        present(result, rates)
        return result


def present(result: Result, parts: Mapping[str, Any]) -> None:
    """Add the table for a result's `perturbations`. `parts` holds the resampled flip rate of each."""
    rows = result.details["perturbations"]
    columns = {"flip rate": {name: parts[name] for name in rows}, "FP": {name: row["FP"] for name, row in rows.items()}}
    result.breakdowns.append(Breakdown("perturbation", columns, "In percent of AlexNet's.", lower_is_better=True))
    result.dataset["unit"] = "videos"


def flip_probability(classes: np.ndarray, perturbation: str) -> float:
    """The share of frames whose class differs from the one before. Noise is drawn anew, so it takes the first."""
    before = classes[0] if perturbation.endswith("noise") else classes[:-1]
    return float((classes[1:] != before).mean())


def read_video(path: str) -> list[np.ndarray]:
    """(H, W, 3) uint8 frames in BGR order, like a loaded image."""
    frames = []
    for frame in Video(Path(path)):
        frames.append(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
        if len(frames) * frame[..., 0].size > _MAX_PIXELS:
            raise InputError(f"{path} has more than the limit of {_MAX_PIXELS:,} pixels in all its frames. Shorten it.")
    if len(frames) < 2:
        raise InputError(f"{path} has only one frame, and the flip rate needs two. Replace it with a whole copy.")
    return frames
