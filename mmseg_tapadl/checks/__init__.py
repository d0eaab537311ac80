"""The checks of a config that come before any work. `check_config` reads no data and builds no model."""

from mmengine.config import Config

from mmseg_tapadl.checks.heads import check_class_count, check_heads, check_metrics, configured_class_count
from mmseg_tapadl.checks.names import check_keys, check_types
from mmseg_tapadl.checks.training import check_training
from mmseg_tapadl.checks.values import check_values

__all__ = ["check_class_count", "check_config"]


def check_config(cfg: Config, *, training: bool = False, processes: int | None = None) -> None:
    """Raise an `InputError` that names the first setting without a meaning, or that contradicts another.

    With `training`, the config must also be one that can be trained, on that many `processes` if they are given.
    """
    config = cfg.to_dict()
    check_values(config)
    check_keys(config)
    check_metrics(config)
    if training:
        check_training(config, cfg.filename or "The config", processes)
    check_types(config, training)
    if training:
        check_heads(config)
        check_class_count(config, configured_class_count(config))
