"""The reference cases as files in the published layouts, and the comparison that they allow."""

import torch

from tests.reference import recipe


def assert_matches(actual, expected, name="", tolerance=1e-5):
    assert actual.shape == expected.shape, name
    error = (actual - expected).abs().max() / expected.abs().max()
    assert error <= tolerance, f"{name} is off by {error:.1e}"


def save_case(case, path, under=None, prefix="", **extras):
    weights = {prefix + key: value for key, value in recipe.checkpoint(case).items()}
    torch.save({under: weights, **extras} if under else weights, path)
    return path
