"""Writing drawn streets in the layouts of Cityscapes and ACDC."""

from pathlib import Path

import numpy as np
from PIL import Image

from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.workflows.demo.scenes import SIZE, draw_street
from mmseg_tapadl.workflows.demo.weather import CONDITIONS


def write_clean(root: Path, counts: dict[str, int], size: tuple[int, int] = SIZE) -> None:
    """`counts` gives the images of each split, and `size` their (width, height)."""
    for seed, (split, count) in enumerate(counts.items()):
        for number in range(count):
            photo, label = draw_street(np.random.default_rng([seed, number]))
            stem = f"{split}/drawn{split}/drawn{split}_000000_{number:06}"
            _save(photo, root / f"leftImg8bit/{stem}_leftImg8bit.png", size)
            _save(label, root / f"gtFine/{stem}_gtFine_labelIds.png", size)


def write_adverse(root: Path, count: int) -> None:
    for seed, (condition, paint) in enumerate(CONDITIONS.items(), 2):
        for number in range(count):
            rng = np.random.default_rng([seed, number])
            photo, label = draw_street(rng)
            stem = f"{condition}/val/drawn{seed}/drawn{seed}_frame_{number:06}"
            _save(paint(photo, rng), root / f"rgb_anon/{stem}_rgb_anon.png")
            _save(label, root / f"gt/{stem}_gt_labelIds.png")


def _save(pixels: np.ndarray, path: Path, size: tuple[int, int] = SIZE) -> None:
    if path.exists():
        return
    picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    with atomic_write(path) as partial:
        picture.resize(size, Image.Resampling.NEAREST).save(partial, "png")
