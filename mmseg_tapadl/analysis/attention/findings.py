"""One model's statistics over a set of photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmseg_tapadl.analysis.attention.probe import AttentionProbe

VIEWS = ("clean", "corrupted")
_STATISTICS = ("stability", "head_similarity", "concentration", "distance")

Measured = dict[str, dict[int, np.ndarray]]  # of one photo: each statistic, by block


def measured(probe: AttentionProbe) -> Measured:
    found = {name: {at: getattr(layer, name) for at, layer in probe.layers.items()} for name in _STATISTICS}
    found["branch_weights"] = {at: weights.mean((1, 2)) for at, weights in probe.branches.items()}
    return {name: {at: value.double().cpu().numpy() for at, value in found[name].items()} for name in found}


@dataclass
class Findings:
    """What the analysis of one model found, over all images.

    Attributes:
        example, photos: the first photo's probe, and the RGB pixels [2, H, W, 3] that the backbone saw.
        pictured: the block that the pictures show.
    """

    name: str
    example: AttentionProbe
    photos: np.ndarray
    pictured: int
    values: Sequence[Measured]

    def by_photo(self, name: str) -> dict[int, np.ndarray]:
        """For each block, a statistic with the photos as its first axis."""
        return {at: np.stack([photo[name][at] for photo in self.values]) for at in self.values[0][name]}

    def means(self, name: str) -> dict[int, np.ndarray]:
        return {at: values.mean(0) for at, values in self.by_photo(name).items()}

    def summary(self) -> dict[str, float | None]:
        """Means over photos and heads, and then over the blocks that have a value. All but stability are clean."""
        summary: dict[str, float | None] = {}
        for name in _STATISTICS:
            layers = np.array([(mean if name == "stability" else mean[0]).mean() for mean in self.means(name).values()])
            summary[name] = float(np.nanmean(layers)) if np.isfinite(layers).any() else None
        return summary

    def as_json(self) -> dict[str, Any]:
        blocks: dict[int, dict[str, Any]] = {at: {"stability": v} for at, v in self.by_photo("stability").items()}
        for name in (*_STATISTICS[1:], "branch_weights"):
            for at, mean in self.means(name).items():
                blocks.setdefault(at, {})[name] = dict(zip(VIEWS, mean, strict=True))
        return dict(name=self.name, **self.summary(), blocks=[{"block": at, **blocks[at]} for at in sorted(blocks)])
