"""Where the queries and keys of an attention map lie on the image."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from mmseg_tapadl.attach.tokens import Pair, Tokens


@dataclass(frozen=True)
class Grid:
    """Cells of `step` pixels, from the image's top left corner. Padding can take the last ones past its edge."""

    shape: Pair
    step: tuple[float, float]

    @classmethod
    def over(cls, size: tuple[float, float], shape: Pair, patch: int | None = None) -> "Grid":
        """The grid that a stride gives, whether the network pads or crops. If no stride fits, it is stretched.

        Of those that fit, a plain ViT's `patch` size is the likeliest, and then a power of two.
        """

        def fits(stride: int) -> bool:
            return all(cells in (side // stride, -(-side // stride)) for side, cells in zip(size, shape, strict=True))

        def unlikeliness(stride: int) -> tuple[bool, bool, bool]:
            return stride != patch, stride.bit_count() != 1, (stride * shape[0], stride * shape[1]) != size

        stride = min(filter(fits, range(1, math.ceil(max(size)) + 1)), key=unlikeliness, default=None)
        return cls(shape, (stride, stride) if stride else (size[0] / shape[0], size[1] / shape[1]))

    @property
    def extent(self) -> tuple[float, float]:
        return self.shape[0] * self.step[0], self.shape[1] * self.step[1]

    def pixels(self, cells: Tensor) -> Tensor:
        """[..., 2]: the centre (y, x) of each row-major cell."""
        places = torch.stack([cells // self.shape[1], cells % self.shape[1]], -1)
        return (places + 0.5) * torch.tensor(self.step, device=cells.device)


@dataclass(frozen=True)
class Geometry:
    """Where one block's queries and keys lie on the image.

    Attributes:
        queries, keys: [maps of one image, N or M], cells of `grid` and `key_grid`. A prefix token or padding is −1.
        points: [images, groups, M, 2], the pixels (y, x) at which deformable attention reads its keys.
    """

    grid: Grid
    key_grid: Grid
    queries: Tensor
    keys: Tensor
    windowed: bool
    points: Tensor | None = None

    @classmethod
    def of(
        cls, tokens: Tokens, keys: int, grid: Grid, device: torch.device, points: Tensor | None = None
    ) -> "Geometry":
        """`points` is DAT's [images, groups, H, W, 2], where −1 and 1 are the centres of the outermost cells."""
        queries = tokens.cells(device)
        if points is not None:
            last, step = (torch.tensor(pair, device=device) for pair in ([n - 1 for n in grid.shape], grid.step))
            points = ((points.flatten(2, 3) + 1) / 2 * last + 0.5) * step
        if keys == queries.shape[1]:
            return cls(grid, grid, queries, queries, tokens.windows is not None, points)
        key_grid = None if tokens.prefix or tokens.windows else _reduced(grid, keys)
        cells = torch.arange(keys, device=device) if key_grid else torch.full((keys,), -1, device=device)
        return cls(grid, key_grid or grid, queries, cells.expand(len(queries), -1), False)

    def distances(self, rows: slice, heads: int) -> Tensor:
        """Pixels from these queries to each key, as [images or 1, maps, heads or 1, rows, M]."""
        queries = self.grid.pixels(self.queries[:, rows])[None, :, None]
        keys = self.key_grid.pixels(self.keys)[None, :, None]
        if self.points is not None:
            keys = self.points.repeat_interleave(heads // self.points.shape[1], 1)[:, None]
        return torch.cdist(queries, keys.to(queries.dtype), compute_mode="donot_use_mm_for_euclid_dist")


def _reduced(grid: Grid, keys: int) -> Grid | None:
    """The grid of keys that a strided convolution leaves (SegFormer), or else an adaptive pooling (PVT)."""
    height, width = grid.shape
    for ratio in sorted(range(2, max(grid.shape) + 1), key=lambda ratio: ratio.bit_count() != 1):
        for shape in (height // ratio, width // ratio), (-(-height // ratio), -(-width // ratio)):
            if shape[0] * shape[1] == keys:
                return Grid(shape, (grid.step[0] * ratio, grid.step[1] * ratio))
    side = math.isqrt(keys)
    return Grid((side, side), (grid.extent[0] / side, grid.extent[1] / side)) if side**2 == keys else None
