"""What a torch module from any library takes and gives."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference.prediction import resized

OUTPUTS = ("logits", "sigmoid", "softmax")
_OVERSHOOT = 0.5  # a bicubic resize takes probabilities up to 0.45 past either end
_LAYERS = ("conv2d", "conv_transpose2d", "linear", "einsum", "matmul", "__matmul__", "bmm")
_QUERIES = 16  # whose masks are enlarged at once


def scores_of(output: Any, size: Sequence[int]) -> Tensor:
    """The (N, classes, h, w) logits or probabilities in what a module returns for an input of `size`."""
    if getattr(output, "masks_queries_logits", None) is not None:
        return _merge_queries(output.class_queries_logits, output.masks_queries_logits, size)
    scores = output["out"] if isinstance(output, Mapping) and "out" in output else getattr(output, "logits", output)
    if not isinstance(scores, Tensor) or scores.ndim != 4 or not scores.is_floating_point():
        found = f"{tuple(scores.shape)} {scores.dtype}" if isinstance(scores, Tensor) else type(output).__name__
        raise InputError(
            "The module must return logits (N, classes, H, W), as a tensor, a dict with `out` or an object with "
            f"`.logits`, and it returns a {found}. Wrap it in a module that does."
        )
    return scores


@torch.no_grad()
def find_output(module: nn.Module, inputs: Tensor, scores: Tensor) -> str:
    """Which of `OUTPUTS` the `scores` of `inputs` are.

    Logits can lie near 0 and 1 by chance, so a module whose scores do is also shown strong noise.
    """
    if not _within_0_and_1(scores, _OVERSHOOT):
        return "logits"
    noise = torch.randn(inputs[:1].shape, generator=torch.Generator().manual_seed(0))
    with _Sigmoids() as sigmoids:
        probed = scores_of(module(inputs[:1] + 100 * noise.to(inputs)), inputs.shape[2:])
    if not _within_0_and_1(probed, _OVERSHOOT):
        return "logits"
    if scores.shape[1] > 1 and all(((each.float().sum(1) - 1).abs() < 0.02).all() for each in (scores, probed)):
        return "softmax"
    if sigmoids.last_channels == scores.shape[1]:
        return "sigmoid"
    if not (_within_0_and_1(scores) and _within_0_and_1(probed)):
        return "logits"
    raise InputError(
        f"The output of this {type(module).__name__} stays within 0 and 1, as probabilities do. Say what it is: give "
        'the Predictor output="sigmoid", output="softmax" or output="logits".'
    )


def as_logits(scores: Tensor, output: str) -> Tensor:
    """Undo a module's last sigmoid or softmax."""
    if output == "logits":
        return scores
    if output == "softmax":
        return _log(scores)
    return _log(scores) - _log((1 - scores.float()).clamp(min=torch.finfo(torch.float32).eps / 2))


def fixed_side(module: nn.Module) -> int | None:
    """The side of the only square that Transformers' EoMT takes, or None for any other module."""
    config = getattr(module, "config", None)
    return config.image_size if config and str(getattr(config, "model_type", "")).startswith("eomt") else None


class _Sigmoids(TorchFunctionMode):
    """Notes the number of channels of the last map that went through a sigmoid, unless a layer came after it."""

    last_channels: int | None = None

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in ("sigmoid", "sigmoid_", "special_expit") and result.ndim == 4:
            self.last_channels = result.shape[1]
        elif name in _LAYERS:
            self.last_channels = None
        return result


def _merge_queries(classes: Tensor, masks: Tensor, size: Sequence[int]) -> Tensor:
    """MaskFormer's semantic inference: a class's score sums its probability times the mask's over all queries.

    The logarithms of the scores serve as logits, so a class's probability is its share of a pixel's scores.
    """
    shares = classes.float().softmax(-1)[..., :-1]  # the last class is "no object"
    parts = zip(shares.split(_QUERIES, 1), masks.float().split(_QUERIES, 1), strict=True)
    return _log(sum(torch.einsum("nqc,nqhw->nchw", share, resized(mask, size).sigmoid()) for share, mask in parts))


def _log(probabilities: Any) -> Tensor:
    return probabilities.float().clamp(min=torch.finfo(torch.float32).tiny).log()


def _within_0_and_1(scores: Tensor, margin: float = 0) -> bool:
    return bool(((scores >= -margin) & (scores <= 1 + margin)).all())


def normalisation(mean: Sequence[float] | float | None, std: Sequence[float] | float | None) -> list[list[float]]:
    """Both for each channel and for pixels from 0 to 255, whichever range they are given for."""
    if (mean is None) != (std is None):
        raise InputError("Give both `mean` and `std`, or neither.")
    try:
        pair: Any = (0, 1) if mean is None else (mean, std)
        both = np.array([np.broadcast_to(np.ravel(each), 3) for each in pair], np.float64)
    except (TypeError, ValueError):
        raise InputError("`mean` and `std` must each hold three numbers, for red, green and blue.") from None
    if not np.isfinite(both).all() or both[1].min() <= 0:
        raise InputError(f"`mean` must be finite and `std` above 0, and they are {mean} and {std}.")
    if both.max() > 1 and ((both > 0) & (both < 1)).any():
        raise InputError(f"mean={mean} and std={std} mix the ranges 0 to 1 and 0 to 255. Give both for 0 to 1.")
    return (both if both.max() > 1 else 255 * both).tolist()
