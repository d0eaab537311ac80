"""From drawn scenes to a report, through the code that real runs use."""

import sys
from pathlib import Path

from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.engine import init_distributed, train
from mmseg_tapadl.evaluation import evaluate
from mmseg_tapadl.evaluation.report import write_report
from mmseg_tapadl.outputs import check_output_file
from mmseg_tapadl.workflows.demo.layouts import write_adverse, write_clean

IMAGES = dict(train=100, val=10)
IMAGES_PER_CONDITION = 4
_CONFIG = "fan_nano_tapadl_cityscapes"
_NAME = "nano FAN, synthetic scenes"


def run_demo(folder: Path, steps: int, overwrite: bool = False) -> Path:
    """Returns the report. A second call continues the first."""
    run, report = folder / f"run_{steps}_steps", folder / "report.html"
    if not run.exists():  # so any report is of another run
        check_output_file(report, overwrite)
    _say("Drawing synthetic street scenes in the layouts of Cityscapes and ACDC")
    clean, adverse = folder / "synthetic_cityscapes_layout", folder / "synthetic_acdc_layout"
    write_clean(clean, IMAGES)
    write_adverse(adverse, IMAGES_PER_CONDITION)

    _say(f"Training a nano FAN with TAP and ADL for {steps} steps")
    cfg = load_config(_CONFIG, {"train_cfg.max_iters": steps, "val_cfg": None, "randomness.seed": 0})
    set_data_root(cfg, clean)
    checkpoint = train(cfg, run, resume=True)
    assert checkpoint is not None

    for benchmark, root, pictures in ("clean", clean, True), ("cityscapes-c", clean, False), ("acdc", adverse, True):
        _say(f"Scoring the synthetic scenes with --benchmark {benchmark}")
        shown = folder / "pictures" if pictures else None
        evaluate(
            cfg,
            checkpoint,
            run,
            benchmark,
            name=_NAME,
            device=init_distributed("none"),
            data_root=root,
            show_dir=shown,
            overwrite=overwrite,
        )
    write_report([run], report, photos=True, overwrite=overwrite)
    return report


def _say(text: str) -> None:
    print(f"\n== {text}", file=sys.stderr, flush=True)
