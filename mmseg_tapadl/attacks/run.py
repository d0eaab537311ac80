"""An attack by its name and settings."""

import math
from dataclasses import dataclass
from numbers import Real

import torch
from torch import Tensor

from mmseg_tapadl.attacks import losses
from mmseg_tapadl.attacks.ascent import projected_ascent, shrinking_ascent
from mmseg_tapadl.attacks.ball import NORMS, Ball
from mmseg_tapadl.attacks.target import Target
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.inference import Predictor

_PROJECTED = dict(pgd=losses.cross_entropy, segpgd=losses.segpgd, cospgd=losses.cospgd)
SEA_RUNS = ("sea-masked", "sea-balanced", "sea-js")
METHODS = (*_PROJECTED, "sea", *SEA_RUNS, "noise")


@dataclass(frozen=True)
class Attack:
    """The settings of `attack`."""

    method: str
    radius: float
    steps: int | None = None
    norm: str = "linf"
    step_size: float | None = None
    random_start: bool = True

    def __post_init__(self) -> None:
        check_choice("The attack", self.method, METHODS)
        check_choice("norm", self.norm, NORMS)
        for name, value in dict(radius=self.radius, step_size=self.step_size or 0).items():
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise InputError(f"`{name}` must be a number of at least 0, not {value!r}.")
            if float(value) > 1 and self.norm == "linf":
                raise InputError(f"`{name}` is for pixels from 0 to 1. Write {value:g} grey levels as {value:g} / 255.")
        if self.steps is not None and (not isinstance(self.steps, int) or self.steps < 1):
            raise InputError(f"`steps` must be a whole number of at least 1, not {self.steps!r}.")
        if self._is_sea and (self.norm != "linf" or self.step_size is not None or not self.random_start):
            raise InputError("SEA supports only the linf norm, and takes no start or step size. Drop those.")

    @property
    def passes(self) -> int:
        """The most forward and backward passes that it takes."""
        if self.method == "noise" or not self.radius:
            return 0
        return (self.steps_taken + 3) * len(self._runs) if self._is_sea else self.steps_taken

    def __call__(self, target: Target, pixels: Tensor, seed: int, class_pixels: Tensor | None = None) -> Tensor:
        """`class_pixels` (256,) counts each label's pixels for SEA, by default in the target's own labels."""
        ball, generator = Ball(pixels, float(self.radius), self.norm), torch.Generator().manual_seed(seed)
        with target.held_still():
            if not self.passes:
                target.probe(pixels, losses.cross_entropy)  # a model is refused alike at any setting
                return ball.draw(generator, on_surface=True)
            if not self._is_sea:
                start = ball.draw(generator) if self.random_start else pixels
                step_size = (
                    self.radius * max(2.5 / self.steps_taken, 0.25) if self.step_size is None else self.step_size
                )
                return projected_ascent(
                    target, _PROJECTED[self.method], ball, start, self.steps_taken, float(step_size)
                )
            if class_pixels is None:
                class_pixels = target.labels.cpu().clamp(0, IGNORE).flatten().bincount(minlength=IGNORE + 1)
            own = dict(
                zip(SEA_RUNS, (losses.masked, losses.balanced(class_pixels), losses.jensen_shannon), strict=True)
            )
            worst, *others = (
                shrinking_ascent(target, own[run], ball, generator, self.steps_taken) for run in self._runs
            )
        for other in others:
            worst = worst.replaced(other.right < worst.right, other)
        return worst.pixels

    @property
    def _is_sea(self) -> bool:
        return self.method.startswith("sea")

    @property
    def _runs(self) -> tuple[str, ...]:
        return SEA_RUNS if self.method == "sea" else (self.method,)

    @property
    def steps_taken(self) -> int:
        return self.steps or (300 if self._is_sea else 20)


@torch.inference_mode(False)
def attack(
    model: Predictor,
    pixels: Tensor,
    labels: Tensor,
    method: str = "pgd",
    radius: float = 8 / 255,
    steps: int | None = None,
    *,
    norm: str = "linf",
    step_size: float | None = None,
    random_start: bool = True,
    seed: int = 0,
) -> Tensor:
    """The pixels, changed within a radius so that the model gets as many labels wrong as the attack can make it.

    Args:
        model: a `Predictor`. One without a gradient is refused.
        pixels: (N, 3, H, W) RGB from 0 to 1. The result has the same shape, device and range.
        labels: (N, height, width) classes, to whose size the logits are resized, or a classifier's (N,).
            255 is ignored.
        method: "pgd", "segpgd", "cospgd", "sea", or "noise" for random signs as a yardstick.
        radius: how far each image may move, where a pixel goes from 0 to 1.
        steps: by default 20, or 300 for each of SEA's three runs.
        norm: "linf" bounds each value, and "l2" the length of an image's whole change.
        step_size: by default a quarter of the radius, or more if the steps would not add up to 2.5 radii.
        random_start: whether to start from random pixels within the radius.
        seed: of that start.
    """
    settings = Attack(method, radius, steps, norm, step_size, random_start)
    if not isinstance(model, Predictor):
        raise InputError(
            "`attack` takes a Predictor. Use `load`, or Predictor(module, classes=..., mean=..., std=...)."
        )
    if not isinstance(pixels, Tensor) or pixels.ndim != 4 or not pixels.is_floating_point() or not pixels.numel():
        raise InputError("`pixels` must be a float tensor (N, 3, H, W) of RGB from 0 to 1.")
    if not ((pixels >= 0) & (pixels <= 1)).all():
        raise InputError("`pixels` must lie from 0 to 1. Divide by 255, and leave normalising to the model.")
    labels = torch.as_tensor(labels)
    labels = labels[:, 0] if labels.ndim == 4 and labels.shape[1] == 1 else labels
    dimensions = 3 if model.segments else 1
    if labels.ndim != dimensions or len(labels) != len(pixels) or labels.is_floating_point():
        shape = f"({len(pixels)}, height, width)" if model.segments else f"({len(pixels)},)"
        raise InputError(
            f"`labels` must be whole numbers of the shape {shape}, not {tuple(labels.shape)} {labels.dtype}."
        )

    def forward(model: Predictor, pixels: Tensor) -> Tensor:
        return model(pixels, labels.shape[1:]) if model.segments else model(pixels)[..., None, None]

    target = Target(model, forward, labels if model.segments else labels[:, None, None])
    start = pixels.detach().to(model.device, torch.promote_types(pixels.dtype, torch.float32), copy=True)
    return settings(target, start, seed).to(pixels.device)
