"""Opening a checkpoint without running anything in it."""

import pickle
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from mmseg_tapadl.checkpoints import inert_pickle
from mmseg_tapadl.checkpoints.sources import download_folder, local_file
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers.low_rank import merge_adapters

Weights = dict[str, Tensor]
SETS = ("plain", "averaged")


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """A file's content on the CPU. Any object but a tensor or plain data becomes an inert placeholder."""
    path = local_file(source)
    try:
        if _is_zip(path) and is_damaged(path):
            raise zipfile.BadZipFile("it is cut short, or fails its checksums")
        content = _read_safetensors(path) if path.suffix.lower() == ".safetensors" else _unpickle(path)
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


def is_damaged(path: Path) -> bool:
    """Whether a zip file, such as a checkpoint, is cut short or fails its checksums, which `torch.load` skips."""
    with path.open("rb") as file:  # a file that cannot be opened may well be whole, so that stays an error
        try:
            with zipfile.ZipFile(file) as archive:
                # torch can be told to write no checksums
                return any(member.CRC for member in archive.infolist()) and archive.testzip() is not None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
            return True


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def _read_safetensors(path: Path) -> dict[str, Any]:
    """One that `export` wrote is given the layout of a checkpoint."""
    with safetensors.safe_open(path, "pt") as file:
        weights, said = {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
    if "mmseg_tapadl_version" not in said or "record" not in said:
        return weights
    return dict(state_dict=weights, meta=dict(weights=said.get("weights"), exported_record=said["record"]))


def _unpickle(path: Path) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about pickle protocols that the first reader may not know
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:  # not TorchScript, which raises another error and must never get further
            return torch.load(path, map_location="cpu", weights_only=False, pickle_module=inert_pickle)


def sets_of(content: Mapping[str, Any]) -> dict[str, Mapping]:
    """The "plain" and the "averaged" state dict in a file's content, as far as it has them, in that order."""
    found = {name: value for name, value in content.items() if isinstance(value, Mapping)}
    main = found.get("state_dict", found.get("model"))
    sets: tuple[Mapping | None, Mapping | None]
    if "ema_state_dict" in found:  # MMEngine swaps the two as it saves
        sets = {key: value for key, value in found["ema_state_dict"].items() if key != "steps"}, main
    elif found.get("meta", {}).get("weights") == "averaged":  # a best checkpoint holds the set that was validated
        sets = None, main
    else:
        sets = main, found.get("state_dict_ema", found.get("model_ema"))
    return {name: each for name, each in zip(SETS, sets, strict=True) if each is not None} or {"plain": content}


def choose_set(content: Mapping[str, Any], ema: bool | None = None) -> str:
    """The one rule for every file and every use: the plain weights, unless `ema` asks or there are no others."""
    sets = sets_of(content)
    return "averaged" if ema and "averaged" in sets else next(iter(sets))


def weights_of(content: Mapping[str, Any], source: str | Path, ema: bool | None = None) -> Weights:
    weights = {
        key.removeprefix("module.").replace("_orig_mod.", ""): value
        for key, value in sets_of(content)[choose_set(content, ema)].items()
        if isinstance(key, str) and isinstance(value, Tensor)
    }
    if not weights:
        raise InputError(f"{source} holds no weights, neither bare nor under state_dict, state_dict_ema or model.")
    return merge_adapters(weights)
