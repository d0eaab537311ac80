"""Opening a checkpoint without running anything in it."""

import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from mmseg_tapadl.checkpoints import inert_pickle
from mmseg_tapadl.checkpoints.sources import download_folder, local_file
from mmseg_tapadl.errors import InputError

Weights = dict[str, Tensor]


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """A file's content on the CPU. Any object but a tensor or plain data becomes an inert placeholder."""
    path = local_file(source)
    try:
        content = safetensors.torch.load_file(path) if path.suffix.lower() == ".safetensors" else _unpickle(path)
    except PermissionError:
        raise
    except Exception as error:  # damaged bytes surface as errors of any kind
        if path.parent == download_folder():
            path.unlink(missing_ok=True)  # so that the next try downloads it again
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"{source} is damaged, or is no checkpoint ({type(error).__name__}: {reason}).") from None
    if not isinstance(content, dict):
        raise InputError(f"{source} holds no dict of weights. If it is a pickled model, save its state_dict() instead.")
    return content


def _unpickle(path: Path) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about pickle protocols that the first reader may not know
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:  # not TorchScript, which raises another error and must never get further
            return torch.load(path, map_location="cpu", weights_only=False, pickle_module=inert_pickle)


def weights_of(content: Mapping[str, Any], source: str | Path, ema: bool | None = None) -> Weights:
    """The state dict in a file's content: its main one, unless `ema` prefers the averaged or the plain weights.

    timm's main weights are the plain ones. MMEngine's are the averaged ones, and its plain ones are `ema_state_dict`.
    """
    if ema is False and isinstance(content.get("ema_state_dict"), Mapping):
        content = {key: value for key, value in content["ema_state_dict"].items() if key != "steps"}
    names = ["state_dict_ema"] * bool(ema) + ["state_dict", "model", "state_dict_ema"]
    found = next((content[name] for name in names if isinstance(content.get(name), Mapping)), content)
    weights = {
        key.removeprefix("module.").replace("_orig_mod.", ""): value
        for key, value in found.items()
        if isinstance(key, str) and isinstance(value, Tensor)
    }
    if not weights:
        raise InputError(f"{source} holds no weights, neither bare nor under state_dict, state_dict_ema or model.")
    return weights
