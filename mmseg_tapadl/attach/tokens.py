"""Where a block's tokens lie on the image."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

Pair = tuple[int, int]


@dataclass(frozen=True)
class Windows:
    """The windows of a Swin-style block.

    The grid is padded at the bottom and right to a multiple of `size`, and rolled up and left by `shift`.
    """

    size: Pair
    shift: Pair
    roll_first: bool = False


@dataclass(frozen=True)
class Tokens:
    """The layout of a block's tokens: `prefix` class or register tokens, then the grid in row-major order."""

    batch: int
    grid: Pair
    prefix: int = 0
    windows: Windows | None = None

    @property
    def map_shape(self) -> Pair:
        """The number of attention maps per head, and the rows of each."""
        if self.windows is None:
            return self.batch, self.prefix + self.grid[0] * self.grid[1]
        height, width = self.windows.size
        return self.batch * -(-self.grid[0] // height) * -(-self.grid[1] // width), height * width

    def cells(self, device: torch.device) -> Tensor:
        """[maps of one image, rows]: the grid cell of each row, or −1 for a prefix token or padding."""
        cells = torch.arange(self.grid[0] * self.grid[1], device=device)
        if self.windows is None:
            return F.pad(cells, (self.prefix, 0), value=-1)[None]
        (height, width), shift = self.windows.size, [-step for step in self.windows.shift]
        cells = cells.view(self.grid)
        padding = (0, -self.grid[1] % width, 0, -self.grid[0] % height)
        if self.windows.roll_first:
            cells = F.pad(cells.roll(shift, (0, 1)), padding, value=-1)
        else:
            cells = F.pad(cells, padding, value=-1).roll(shift, (0, 1))
        return cells.unfold(0, height, height).unfold(1, width, width).reshape(-1, height * width)

    def row_mask(self, device: torch.device) -> Tensor | None:
        """[maps, rows]: False where a row belongs to padding."""
        return None if self.windows is None else (self.cells(device) >= 0).repeat(self.batch, 1)
