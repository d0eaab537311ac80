"""A classifier whose answers a test dictates, and tiny data in ImageNet's layouts."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from mmengine.config import Config
from mmengine.model import BaseModel
from torch import nn

from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets.imagenet import synsets
from tests.layouts import save

# In both ImageNet-A and -R, and then one that is in neither.
SHARED = sorted(set(synsets("imagenet-a")) & set(synsets("imagenet-r")))[:3]
WNIDS = [*SHARED, synsets()[-1]]
STEP = 60


class Reader(BaseModel):
    """Ranks `columns[k]` by how near the image's mean red is to STEP · k, and keeps what it was shown."""

    def __init__(self, outputs: int = len(WNIDS), columns: Sequence[int] = range(len(WNIDS))) -> None:
        super().__init__()
        self.bias, self.columns = nn.Parameter(torch.full((outputs,), -1000.0)), list(columns)
        self.bias.data[self.columns] = 0
        self.seen: list[torch.Tensor] = []

    def forward(self, inputs, data_samples=None, mode="tensor"):
        self.seen.append(inputs)
        logits = self.bias.repeat(len(inputs), 1)
        red = inputs[:, 2].float().mean((1, 2))
        logits[:, self.columns] -= (red[:, None] - STEP * torch.arange(len(self.columns))).abs()
        return logits


def config(classes: Sequence[str] | None = WNIDS, **dataset) -> Config:
    """The shipped data config, at 32 pixels and for a few classes."""
    cfg = load_config("_base_/datasets/imagenet", {"default_scope": "mmpretrain", "test_dataloader.num_workers": 0})
    pipeline = cfg.test_dataloader.dataset.pipeline
    pipeline[1].scale, pipeline[2].crop_size = 36, 32
    cfg.test_dataloader.dataset.update(classes=classes, **dataset)
    return cfg


def picture(answer: int, size: int = 32) -> np.ndarray:
    """An RGB image that `Reader` takes for its class `answer`."""
    return np.full((size, size, 3), (STEP * answer, 90, 200), np.uint8)


def class_folders(folder: Path, names: Sequence[str] = WNIDS, count: int = 2, wrong: int = 0) -> Path:
    """`count` images in each class. `Reader` takes the first `wrong` of all for the next class."""
    for number in range(len(names) * count):
        label = number // count
        answer = (label + (number < wrong)) % len(WNIDS)
        save(picture(answer), folder / names[label] / f"ILSVRC2012_val_{number + 1:08}.JPEG")
    return folder


def video(path: Path, answers: Sequence[int]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (32, 32))
    for answer in answers:
        writer.write(np.ascontiguousarray(picture(answer)[..., ::-1]))
    writer.release()
    return path
