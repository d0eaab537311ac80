"""RVT's patch-wise augmentation, for a whole batch at once."""

import torch
import torch.nn.functional as F
from torch import Tensor

PATCH = 16
SMALLEST_AREA = 0.85
NOISE = 0.01


@torch.no_grad()
def augment_patches(images: Tensor, probability: float = 0.1) -> Tensor:
    """A copy of the normalised images [B, C, H, W], in which each 16 × 16 patch has drawn its own changes.

    They are a square crop that is resized to the patch, Gaussian noise and a horizontal flip, in that order and each
    with `probability`. Rows and columns past the last whole patch stay as they are.
    """
    copy = images.clone()
    rows, columns = images.shape[2] // PATCH, images.shape[3] // PATCH
    tiles = copy[:, :, : rows * PATCH, : columns * PATCH].unflatten(3, (columns, PATCH)).unflatten(2, (rows, PATCH))
    patches = tiles.permute(0, 2, 4, 1, 3, 5)  # a view of the copy, as [B, rows, columns, C, 16, 16]
    for change in (_crop, _add_noise, _flip):
        # Drawn on the CPU, so that a GPU need not report how many patches were chosen.
        chosen = (torch.rand(patches.shape[:3]) < probability).nonzero().to(images.device).unbind(1)
        if len(chosen[0]):
            patches[chosen] = change(patches[chosen].float()).to(images.dtype)
    return copy


def _crop(patches: Tensor) -> Tensor:
    """In `grid_sample`'s coordinates, where a patch reaches from −1 to 1."""
    side = patches.new_empty(len(patches), 1, 1, 1).uniform_(SMALLEST_AREA, 1).sqrt()
    centre = (1 - side) * patches.new_empty(len(patches), 1, 1, 2).uniform_(-1, 1)
    steps = (2 * torch.arange(PATCH, device=patches.device) + 1) / PATCH - 1
    pixels = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)
    return F.grid_sample(patches, centre + side * pixels, padding_mode="border", align_corners=False)


def _add_noise(patches: Tensor) -> Tensor:
    return patches + NOISE * torch.randn_like(patches)


def _flip(patches: Tensor) -> Tensor:
    return patches.flip(-1)
