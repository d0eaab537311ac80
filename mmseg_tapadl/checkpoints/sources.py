"""From what a user names to a local file."""

import hashlib
import re
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlparse

import torch
from filelock import FileLock
from mmengine.runner import checkpoint as zoo

from mmseg_tapadl.description import file_hash
from mmseg_tapadl.errors import InputError

_ZOOS = {
    "open-mmlab": zoo.get_external_models,
    "openmmlab": zoo.get_external_models,
    "mmcls": zoo.get_mmcls_models,
    "torchvision": zoo.get_torchvision_models,
}
_HUB_FILES = ("model.safetensors", "pytorch_model.bin")


def local_file(source: str | Path) -> Path:
    """`source` is a file, a training or Hugging Face folder, a URL, `hf://owner/model`, or a name such as `open-mmlab://…`."""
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


def newest_in(folder: Path) -> Path | None:
    """The last regular checkpoint of a training folder, which may have moved since."""
    names = [path.name for path in folder.glob("*.pth") if re.fullmatch(r"(iter|epoch)_\d+(_iter_\d+)?", path.stem)]
    if not names and (folder / "last_checkpoint").is_file():  # the config has its own `filename_tmpl`
        names = [Path((folder / "last_checkpoint").read_text(encoding="utf-8").strip()).name]
    files = [folder / name for name in names if (folder / name).is_file()]
    return max(files, key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)], default=None)


def identity(source: str | Path) -> str | None:
    """An address as it is, the hash of a local file, or None for a missing one."""
    if "://" in str(source):
        return str(source)
    try:
        path = local_file(source)
    except InputError:
        return None
    return file_hash(path)


def download_folder() -> Path:
    return Path(torch.hub.get_dir(), "checkpoints", "mmseg_tapadl")


def _existing(path: Path) -> Path:
    for candidate in (path, *(path / name for name in _HUB_FILES)):
        if candidate.is_file():
            return candidate
    if not path.is_dir():
        raise InputError(f"The checkpoint {path} does not exist.")
    if newest := newest_in(path):
        return newest
    raise InputError(f"{path} is a folder without a checkpoint such as iter_100.pth. Name a file in it.")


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
