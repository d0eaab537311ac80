"""Importing the modules of `custom_imports`, also those that lie beside a config."""

import importlib
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path

from mmengine.config import Config

from mmseg_tapadl.config.format import our_rules
from mmseg_tapadl.errors import InputError


def import_custom_modules(cfg: Config) -> None:
    """Look beside the config, then beside its bases, then where it was found before, then on Python's path.

    The folders that served go into `cfg.custom_imports_path`, so that a copy of the config finds them from anywhere.
    """
    settings = cfg.get("custom_imports")
    if not settings:
        return
    names = (settings.get("imports") or []) if isinstance(settings, Mapping) else None
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list | tuple) or set(settings) - {"imports", "allow_failed_imports"}:
        raise InputError(f"`custom_imports` is {settings!r}. Write it as dict(imports=['my_module']).")
    recorded = list(cfg.get("custom_imports_path") or [])
    folders = [*(_folders(cfg.filename) if cfg.filename and Path(cfg.filename).is_file() else ()), *recorded]
    importlib.invalidate_caches()
    for name in names:
        folder = next((folder for folder in folders if _file(str(name), folder)), None)
        try:
            _import(name, folder)
        except Exception as error:  # the user's own Python can raise anything
            if settings.get("allow_failed_imports") and isinstance(error, ImportError):
                continue
            raise InputError(
                f"The module {name} of `custom_imports` cannot be imported: {type(error).__name__}: {error}. "
                "It must be installed, or lie beside the config."
            ) from error
        if folder and folder not in recorded:
            recorded.insert(0, folder)
            cfg.custom_imports_path = recorded


def _import(name: str, folder: str | None) -> None:
    if folder is None:
        importlib.import_module(name)
        return
    sys.path.insert(0, folder)
    try:
        module = importlib.import_module(name)
    finally:
        sys.path.remove(folder)
    if folder not in sys.path:  # for its own later imports, and for loader workers. Last, it hides no library
        sys.path.append(folder)
    wanted, found = _file(name, folder), getattr(module, "__file__", None)
    if wanted and wanted.is_file() and not (found and Path(found).read_bytes() == wanted.read_bytes()):
        raise ImportError(f"{found or 'a built-in module'} has taken that name. Rename {wanted}")


def _file(name: str, folder: str) -> Path | None:
    """The source of a module below `folder`, or the folder of a package that has none."""
    *packages, last = name.split(".")
    spec = PathFinder.find_spec(last, [str(Path(folder, *packages))])
    if spec is None:
        return None
    return Path(spec.origin) if spec.origin else Path(folder, *packages, last)


def _folders(config: str) -> Iterator[str]:
    yield str(Path(config).absolute().parent)
    with our_rules():
        bases = Config._get_base_files(config)
    for base in bases:
        if "::" not in base:
            yield from _folders(str(Path(config).parent.joinpath(base).resolve()))
