"""The list of subcommands. It needs only the standard library, so it can answer before torch is imported."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from mmseg_tapadl.version import __version__

TASKS = {
    "Get started": {
        "demo": "train and score a small model on synthetic scenes, in minutes on a CPU",
        "doctor": "print versions and devices, and find faults in the installation",
        "gpu-check": "try the kernels, training, resuming and speed on this machine's GPUs",
    },
    "Prepare data": {
        "init": "write a config for your own images, as your labelling tool exported them",
        "check-data": "find faults in a data set before a job is queued",
        "augment": "show what the training augmentations do to your images",
        "corrupt": "write a corrupted copy of a data set",
    },
    "Train": {
        "train": "train a segmentor or a classifier",
        "sweep": "train and score variants of a config over several seeds",
    },
    "Score and compare": {
        "test": "evaluate models on clean, adverse, corrupted or attacked images",
        "compare": "print the differences between results, and fail if a score has dropped too far",
        "survey": "check a model on unlabelled images or video, and pick frames to label",
        "report": "write an HTML page and tables from results",
        "submit": "write the zip for the ACDC or Cityscapes server",
        "attention": "show and measure where a model's attention goes, clean and corrupted",
        "benchmark": "measure the time and memory of ops and models, or the latency of an ONNX file",
    },
    "Deploy": {
        "calibrate": "fit the temperature that makes a model's confidence match its accuracy",
        "predict": "segment an image, a folder or a video",
        "export": "write a model as ONNX, or its weights as safetensors or a plain checkpoint",
    },
}
COMMANDS = {name: summary for commands in TASKS.values() for name, summary in commands.items()}


def chosen_command(argv: Sequence[str]) -> str:
    """The subcommand that the arguments name. `--help`, `--version` and an unknown name end the process here."""
    lists = (
        "\n".join([f"{task}:", *(f"  {name:12}{summary}" for name, summary in commands.items())])
        for task, commands in TASKS.items()
    )
    parser = argparse.ArgumentParser(
        "mmseg-tapadl",
        description="\n\n".join(["Train segmenters that hold up in fog, noise and darkness, and prove it.", *lists]),
        epilog="`mmseg-tapadl COMMAND --help` lists a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of the above")
    return parser.parse_args(argv[:1]).command


def started_as_command() -> bool:
    """Whether this process is `mmseg-tapadl` or `python -m mmseg_tapadl.cli`, and no program that imports us."""
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # as long as Python is importing the module's package
        return sys.orig_argv[-len(sys.argv)] == "mmseg_tapadl.cli"
    return Path(program).name in ("mmseg-tapadl", "mmseg-tapadl.exe")
