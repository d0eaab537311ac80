"""Finding and reading configs."""

import copy
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.config.format import LoadedConfig, our_rules
from mmseg_tapadl.config.imports import import_custom_modules
from mmseg_tapadl.config.keys import SETTINGS
from mmseg_tapadl.errors import InputError, check_choice, suggestion

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the configs inside the package, a checkout beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs" / "_base_").is_dir() else _PACKAGE.parent / "configs"


def config_path(name: str) -> str:
    """The path of a shipped config, given its name with or without a folder and `.py`.

    `mmseg::NAME` and `mmpretrain::NAME` name the configs that those packages ship. A config anywhere can inherit ours:
    `_base_ = [__import__("mmseg_tapadl").config_path("fan_tapadl_cityscapes")]`.
    """
    package, separator, stem = name.removesuffix(".py").rpartition("::")
    folder = _configs_of(package) if separator else CONFIGS
    stem = stem.removeprefix("configs/")
    shipped = [path for path in folder.rglob("*.py") if "_base_" not in path.relative_to(folder).parts]
    found = sorted(path for path in shipped if path.stem == stem) or [folder / f"{stem}.py"]
    if found[1:]:
        choices = " or ".join(f"{package}{separator}{path.relative_to(folder).as_posix()}" for path in found)
        raise InputError(f"{name} names several configs. Choose {choices}.")
    if not found[0].is_file():
        hint = suggestion(Path(stem).name, {path.stem for path in shipped})
        raise InputError(f"{name} is neither a config file nor the name of a shipped config.{hint}")
    return str(found[0])


def _configs_of(package: str) -> Path:
    check_choice("The package before `::`", package, ("mmseg", "mmpretrain"))
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"{package} is not installed. `mmseg-tapadl doctor` says how to install it.")
    return Path(spec.origin).parent / ".mim" / "configs"


def load_config(config: str | Path | Config, options: Mapping[str, Any] | None = None) -> Config:
    """A fresh copy of a config file, a shipped config or a `Config`, with `--cfg-options` merged in."""
    if isinstance(config, Config):
        cfg = copy.deepcopy(config)
    else:
        path = str(config) if Path(config).is_file() else config_path(str(config))
        try:
            with our_rules():
                cfg = Config.fromfile(path, import_custom_modules=False)
        except Exception as error:  # a config is the user's own Python, and can raise anything
            raise InputError(f"The config {path} cannot be read: {type(error).__name__}: {error}") from error
    object.__setattr__(cfg, "__class__", LoadedConfig)  # a plain assignment would add a setting
    options = dict(options or {})
    for key in options:
        _check_option(cfg, key)
    if fault := _merge(cfg, options):
        alone = [key for key, value in options.items() if _merge(copy.deepcopy(cfg), {key: value})]
        raise InputError(f"The option `{', '.join(alone or options)}` does not fit the config: {fault}") from fault
    import_custom_modules(cfg)
    return cfg


def _merge(cfg: Config, options: dict[str, Any]) -> Exception | None:
    try:
        cfg.merge_from_dict(copy.deepcopy(options))  # merging removes `_delete_` from its argument
    except (AttributeError, KeyError, TypeError) as error:
        return error
    return None


def _check_option(cfg: Config, key: str) -> None:
    """Only the first part of a key is checked here, as `check_config` sees the rest in the merged config."""
    name = key.partition(".")[0]
    if name == "data_preprocessor" and name in (cfg.get("model") or {}):
        raise InputError(f"The option `{key}` would change nothing, because the model has its own. Set `model.{key}`.")
    if name in SETTINGS or (cfg.get("custom_imports") and isinstance(cfg.get(name), int | float)):
        return
    if name in cfg:
        raise InputError(
            f"The option `{key}` would change nothing, because `{name}` is only a variable of the config file. "
            "Set the keys that use it, such as those of `model` or `train_dataloader`, or edit the file."
        )
    raise InputError(f"The option `{key}` is unknown: a config has no setting `{name}`.{suggestion(name, SETTINGS)}")
