"""Fitting learned position tables to another input or window size, as fine-tuning does."""

import math
import re

import torch
import torch.nn.functional as F
from mmengine.logging import print_log
from torch import Tensor, nn

from mmseg_tapadl.checkpoints.reading import Weights

_PATCH_KERNEL = re.compile(r"patch_embed\.proj(ection)?\.weight$")


def resize_position_tables(weights: Weights, model: nn.Module) -> Weights:
    """Bicubic resizing of ViT's `pos_embed` and of window attention's bias tables, where only their size differs.

    A patch convolution's kernel is resized likewise.
    """
    own, resized = model.state_dict(), {}
    for key, table in weights.items():
        if key not in own or table.shape == own[key].shape:
            continue
        owner, _, name = key.rpartition(".")
        if name == "pos_embed" and table.ndim == 3 and table.shape[2] == own[key].shape[2]:
            resized[key] = _resize_embedding(table, own[key].shape[1], _patch_grid(model.get_submodule(owner)))
        elif name == "relative_position_bias_table" and table.shape[1] == own[key].shape[1]:
            side = math.isqrt(len(own[key]))
            resized[key] = _resize(table, (side, side))
        elif name == "rpe_table" and len(table) == len(own[key]):
            resized[key] = _resize(table.flatten(1).T, own[key].shape[1:]).T.reshape(own[key].shape)
        elif _PATCH_KERNEL.search(key) and table.ndim == 4 and table.shape[:2] == own[key].shape[:2]:
            resized[key] = _resize_kernel(table.float(), own[key].shape[2:])
    if resized:
        print_log(f"Resized {len(resized)} position tables or patch kernels, such as {next(iter(resized))}.", "current")
    return {**weights, **resized}


def _resize_kernel(kernel: Tensor, size: torch.Size) -> Tensor:
    """A smaller kernel gives on a patch what the old one gave on its bicubic enlargement.

    A larger one is interpolated, as in Rein and SoMA.
    """
    if size.numel() > kernel.shape[2:].numel():
        return F.interpolate(kernel, size, mode="bicubic", align_corners=False)
    enlarged_pixels = F.interpolate(torch.eye(size.numel()).view(-1, 1, *size), kernel.shape[2:], mode="bicubic")
    return (kernel.flatten(2) @ enlarged_pixels.flatten(1).T).unflatten(2, size)


def _patch_grid(vit: nn.Module) -> tuple[int, int] | None:
    """As timm, MMPretrain and MMSegmentation each record it."""
    embed = getattr(vit, "patch_embed", None)
    grid = getattr(embed, "grid_size", None) or getattr(embed, "init_out_size", None)
    if grid is None and hasattr(vit, "img_size") and hasattr(vit, "patch_size"):
        grid = [side // vit.patch_size for side in vit.img_size]  # type: ignore[union-attr]
    return grid and (grid[0], grid[1])


def _resize_embedding(table: Tensor, length: int, grid: tuple[int, int] | None) -> Tensor:
    if grid is None:
        return table
    extra = table.shape[1] - math.isqrt(table.shape[1]) ** 2  # class and distillation tokens
    wanted = length - grid[0] * grid[1]
    if extra > 2 or wanted not in (0, extra):  # with more left over, the table is not square
        return table
    return torch.cat([table[0, :wanted], _resize(table[0, extra:], grid)])[None]


def _resize(table: Tensor, size: tuple[int, ...]) -> Tensor:
    """[side², C] to [H·W, C]. A table that is not square stays, and is then reported as not fitting."""
    side = math.isqrt(len(table))
    if side * side != len(table):
        return table
    image = table.float().T.reshape(1, -1, side, side)
    return F.interpolate(image, tuple(size), mode="bicubic", align_corners=False)[0].flatten(1).T
