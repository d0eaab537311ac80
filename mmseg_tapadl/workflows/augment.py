"""Pictures of what the augmentations do to the user's own images."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from torch import nn

from mmseg_tapadl.datasets.images import read_photo
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.outputs import OutputFolder

_TILE = 480  # the longer side of a picture in a sheet


def write_sheets(
    images: Sequence[str], rows: Mapping[str, nn.Module], folder: OutputFolder, draws: int, seed: int
) -> None:
    """One sheet for each image: in each row the image itself, and then `draws` outcomes of that row's augmentation."""
    with folder.writing() as staging, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        for number, path in enumerate(images):
            image = torch.from_numpy(read_photo(path)).flip(2).permute(2, 0, 1)[None] / 255
            strips = [
                np.hstack([_tile(image, name), *(_tile(augment(image), "") for _ in range(draws))])
                for name, augment in rows.items()
            ]
            Image.fromarray(np.vstack(strips)).save(sheet := io.BytesIO(), "JPEG", quality=92)
            with atomic_write(staging / f"{number:03}_{Path(path).stem}.jpg") as partial:
                partial.write_bytes(sheet.getvalue())  # on a full disk, Pillow itself would cut the file short


def _tile(image: torch.Tensor, caption: str) -> np.ndarray:
    """Shrunk after the augmentation, so that noise looks as fine as it is in training."""
    picture = Image.fromarray((255 * image[0]).round().byte().permute(1, 2, 0).numpy())
    picture.thumbnail((_TILE, _TILE))
    ImageDraw.Draw(picture).text((6, 4), caption, "white", font_size=16, stroke_width=2, stroke_fill="black")
    return np.asarray(ImageOps.expand(picture, 2, "white"))
