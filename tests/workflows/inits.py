"""Running `init` in the current folder, and reading what its config gives."""

import numpy as np
from PIL import Image

from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets.labels import load_label
from mmseg_tapadl.datasets.samples import Samples


def init(root, *flags, model="nano"):
    main(["init", str(root), "--out", "my.py", "--force", "--model", model, "--debug", *map(str, flags)])
    return load_config("my.py")


def samples(cfg, split):
    return Samples(dict(cfg.val_dataloader.dataset, split=split))


def labels(cfg, split="all"):
    return [load_label(info, len(cfg.classes)) for info in samples(cfg, split).infos]


def names(cfg, split):
    return {info["name"] for info in samples(cfg, split).infos}


def first_label(cfg):
    """The class name of each pixel, with None for an ignored one."""
    return np.array([*cfg.classes, *[None] * (256 - len(cfg.classes))])[labels(cfg)[0]]


def view(seed, shift=0):
    """A 48 × 64 window on a wide scene. Windows that are shifted by a pixel are neighbouring frames."""
    cells = np.random.default_rng(seed).integers(0, 256, (8, 60, 3), np.uint8)
    return np.asarray(Image.fromarray(cells).resize((360, 48)))[:, shift : shift + 64]


def bands(*values):
    return np.array(values, np.uint8)[np.tile(np.arange(64) * len(values) // 64, (48, 1))]


def rows(names, label=None, split="", seed=0):
    """For `tests.exporters`, each with a scene of its own."""
    label = bands(0, 1) if label is None else label
    return [(split, name, view(seed + number), label) for number, name in enumerate(names)]
