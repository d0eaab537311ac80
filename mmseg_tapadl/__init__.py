"""Token-aware Average Pooling and the Attention Diversification Loss for MMSegmentation.

Importing this package mends the OpenMMLab stack and fills its registries, so import it before `mmseg`.
"""

import sys

from mmseg_tapadl import commands
from mmseg_tapadl.version import __version__

if commands.started_as_command():
    commands.chosen_command(sys.argv[1:])  # --help and --version need not wait for the imports below

from mmseg_tapadl import compat

with compat.explaining_failure(), compat.paused_garbage_collection():
    compat.apply()
    from mmseg_tapadl import datasets, engine, evaluation, models, ops, pseudo_labels  # noqa: F401
    from mmseg_tapadl.attacks import attack
    from mmseg_tapadl.config import config_path
    from mmseg_tapadl.engine import train
    from mmseg_tapadl.evaluation import score
    from mmseg_tapadl.evaluation.calibrate import calibrate
    from mmseg_tapadl.inference import Predictor, load
    from mmseg_tapadl.models import load_model

__all__ = [
    "Predictor",
    "__version__",
    "attack",
    "calibrate",
    "config_path",
    "load",
    "load_model",
    "ops",
    "score",
    "train",
]
