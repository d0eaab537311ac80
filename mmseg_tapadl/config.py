"""Finding and reading configs."""

import copy
import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.errors import InputError

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the configs inside the package, a checkout beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs" / "_base_").is_dir() else _PACKAGE.parent / "configs"


def config_path(name: str) -> str:
    """The path of a shipped config, given its name with or without a folder and `.py`.

    A config anywhere can inherit ours: `_base_ = [__import__("mmseg_tapadl").config_path("fan_tapadl_cityscapes")]`.
    """
    stem = name.removesuffix(".py").removeprefix("configs/")
    shipped = {path.stem: path for path in CONFIGS.rglob("*.py") if "_base_" not in path.relative_to(CONFIGS).parts}
    path = shipped.get(stem, CONFIGS / f"{stem}.py")
    if not path.is_file():
        close = difflib.get_close_matches(Path(stem).name, shipped)
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise InputError(f"{name} is neither a config file nor the name of a shipped config.{hint}")
    return str(path)


def load_config(config: str | Path | Config, options: Mapping[str, Any] | None = None) -> Config:
    """A fresh copy of a config file, a shipped config or a `Config`, with `--cfg-options` merged in."""
    if isinstance(config, Config):
        cfg = copy.deepcopy(config)
    else:
        path = str(config) if Path(config).is_file() else config_path(str(config))
        try:
            cfg = Config.fromfile(path)
        except Exception as error:  # a config is the user's own Python, and can raise anything
            raise InputError(f"The config {path} cannot be read: {type(error).__name__}: {error}") from error
    try:
        cfg.merge_from_dict(copy.deepcopy(dict(options or {})))  # merging removes `_delete_` from its argument
    except (KeyError, TypeError) as error:
        raise InputError(f"--cfg-options does not fit the config: {error}") from error
    return cfg


def is_classification(cfg: Config) -> bool:
    """Whether this is an MMPretrain config. Everything else is segmentation."""
    return cfg.get("default_scope") == "mmpretrain"
