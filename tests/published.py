"""The reference cases as files in the published layouts, and the comparison that they allow."""

from contextlib import ExitStack, contextmanager

import torch

from mmseg_tapadl.config import load_config
from mmseg_tapadl.models.building import build_model
from tests.reference import recipe


def assert_matches(actual, expected, name="", tolerance=1e-5):
    assert actual.shape == expected.shape, name
    error = (actual - expected).abs().max() / expected.abs().max()
    assert error <= tolerance, f"{name} is off by {error:.1e}"


def save_case(case, path, under=None, prefix="", **extras):
    weights = {prefix + key: value for key, value in recipe.checkpoint(case).items()}
    torch.save({under: weights, **extras} if under else weights, path)
    return path


def parameter_count(config, options=None):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build_model(load_config(config, options)).parameters())


@contextmanager
def recording(model, layers):
    """The outputs of the submodules `layers`, a dict from any name to a submodule's path."""
    seen = {}
    with ExitStack() as hooks:
        for name, path in layers.items():
            module = model.get_submodule(path)
            hooks.enter_context(module.register_forward_hook(lambda _, x, out, name=name: seen.update({name: out})))
        yield seen
