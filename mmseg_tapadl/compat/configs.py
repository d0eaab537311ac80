"""What MMEngine needs to find the configs of an installed package."""

import importlib.util
from pathlib import Path


def apply() -> None:
    """`_base_ = "mmseg::…"` needs `pkg_resources`, which setuptools has dropped.

    onedl-mmengine instead looks for the original distribution's name. No release mends both.
    """
    from mmengine.config import config, utils

    modules = {distribution: module for module, distribution in utils.MODULE2PACKAGE.items()}

    def find(package: str) -> str | None:
        spec = importlib.util.find_spec(modules.get(package, package))
        return str(Path(spec.origin).parent) if spec and spec.origin else None

    config.is_installed = lambda package: find(package) is not None
    config.get_installed_path = find
