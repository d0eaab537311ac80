"""Working on the keys of a state dict."""

import re
from collections.abc import Callable, Mapping, Sequence

import torch

from mmseg_tapadl.checkpoints.reading import Weights

Rules = Mapping[str, str | Callable[[re.Match], str]]


def rename(weights: Weights, rules: Rules) -> Weights:
    """Apply every rule, a regular expression and its replacement, to every key in turn."""
    for pattern, replacement in rules.items():
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}
    return weights


def without(pattern: str, weights: Weights) -> Weights:
    return {key: value for key, value in weights.items() if not re.search(pattern, key)}


def under(prefix: str, weights: Mapping[str, torch.Tensor]) -> Weights:
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


def with_prefix(prefix: str, weights: Weights) -> Weights:
    return {prefix + key: value for key, value in weights.items()}


def concatenate(weights: Weights, parts: Sequence[str], whole: str) -> Weights:
    """Join the tensors whose keys differ only in holding each of `parts`, under the key that holds `whole`."""
    weights = dict(weights)
    for first in [key for key in weights if parts[0] in key]:
        keys = [first.replace(parts[0], part) for part in parts]
        if all(key in weights for key in keys):
            weights[first.replace(parts[0], whole)] = torch.cat([weights.pop(key) for key in keys])
    return weights
