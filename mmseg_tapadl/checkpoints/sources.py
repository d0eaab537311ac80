"""From what a user names to a local file."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlparse

import torch
from filelock import FileLock
from mmengine.runner import checkpoint as zoo

from mmseg_tapadl.errors import InputError

_ZOOS = {
    "open-mmlab": zoo.get_external_models,
    "openmmlab": zoo.get_external_models,
    "mmcls": zoo.get_mmcls_models,
    "torchvision": zoo.get_torchvision_models,
}
_HUB_FILES = ("model.safetensors", "pytorch_model.bin")


def local_file(source: str | Path) -> Path:
    """`source` is a file, a Hugging Face folder, a URL, `hf://owner/model`, or a name such as `open-mmlab://…`."""
    scheme, separator, name = str(source).partition("://")
    if not separator:
        return _existing(Path(source).expanduser())
    if scheme == "hf":
        return _from_hub(name)
    if scheme in ("http", "https"):
        return _download(str(source))
    url = _ZOOS[scheme]().get(name) if scheme in _ZOOS else None
    if url is None:
        raise InputError(f"The weights {source} are unknown. Give a file, an http(s) address or hf://owner/model.")
    return local_file(url)


def download_folder() -> Path:
    return Path(torch.hub.get_dir(), "checkpoints", "mmseg_tapadl")


def _existing(path: Path) -> Path:
    for candidate in (path, *(path / name for name in _HUB_FILES)):
        if candidate.is_file():
            return candidate
    raise InputError(
        f"The checkpoint {path} {'is a folder. Name a file in it' if path.is_dir() else 'does not exist'}."
    )


def _download(url: str) -> Path:
    name = Path(urlparse(url).path).name
    path = download_folder() / f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{name}"  # two addresses can end alike
    if path.is_file():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):  # one rank downloads, and the others wait
            if not path.is_file():
                torch.hub.download_url_to_file(url, str(path))
    except (OSError, HTTPException) as error:
        raise _failed(name, url, error) from None
    return path


def _from_hub(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    parts = name.split("/", 2)
    repository, file = "/".join(parts[:2]), parts[2] if len(parts) == 3 else _HUB_FILES[0]
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:  # the client's errors share no base class
        raise _failed(file, f"the Hugging Face model {repository}", error) from None


def _failed(file: str, origin: str, error: Exception) -> InputError:
    reason = str(error).strip().partition("\n")[0]
    return InputError(
        f"{file} could not be downloaded ({reason}). Fetch it from {origin} on a machine that can, and give its path "
        "instead. For a backbone's starting weights, that is "
        f"--cfg-options model.backbone.init_cfg.checkpoint=/path/to/{file}"
    )
