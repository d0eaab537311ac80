"""The `mmseg-tapadl` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import gc
import importlib
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

import torch

from mmseg_tapadl.commands import COMMANDS, chosen_command
from mmseg_tapadl.compat.installation import require_sound
from mmseg_tapadl.compat.noise import quiet
from mmseg_tapadl.devices import choose_device
from mmseg_tapadl.errors import InputError


def _module(name: str) -> ModuleType:
    """Only the chosen command pays for its imports."""
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")


def command_parser(name: str) -> argparse.ArgumentParser:
    summary = COMMANDS[name]
    parser = argparse.ArgumentParser(f"mmseg-tapadl {name}", description=f"{summary[0].upper()}{summary[1:]}.")
    _module(name).add_arguments(parser)
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")
    return parser


def run_command(argv: Sequence[str]) -> None:
    """Run one subcommand. A fault that the user can mend is raised, as an `InputError` or `OSError`."""
    _run(_parse(argv))


def main(argv: Sequence[str] | None = None) -> None:
    """Run one subcommand. A fault that the user can mend exits with a message and no traceback."""
    args = _parse(sys.argv[1:] if argv is None else argv)
    try:
        _run(args)
    except KeyboardInterrupt:
        if args.debug:
            raise
        print(f"mmseg-tapadl {args.command}: interrupted", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except torch.OutOfMemoryError as error:
        if args.debug:
            raise
        cure = "Use a smaller batch, crop or window, or --amp where the command has it."
        sys.exit(f"mmseg-tapadl {args.command}: error: The GPU ran out of memory. {cure}\n{error}")
    except (InputError, OSError) as error:
        if args.debug:
            raise
        sys.exit(f"mmseg-tapadl {args.command}: error: {error}".rstrip())


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    name = chosen_command(argv)
    if import_plugins := getattr(_module(name), "import_plugins", None):  # which may add flags
        import_plugins(argv[1:])
    parser = command_parser(name)
    # Plain parsing would misread a flag between two positionals of which one is optional. Intermixed parsing hides the
    # positionals' defaults while it runs, so the help comes from a fresh parser.
    parser.format_help = lambda: command_parser(name).format_help()  # type: ignore[method-assign]
    return parser.parse_intermixed_args(argv[1:], argparse.Namespace(command=name))


def _run(args: argparse.Namespace) -> None:
    if not gc.get_freeze_count():  # MMEngine collects garbage for each data set, and need not walk all the imports
        gc.freeze()
    if args.command != "doctor":
        require_sound()
    if "launcher" in args:  # a job on a cluster learns this before anything else
        choose_device()
    try:
        with quiet():
            _module(args.command).run(args)
    except (InputError, OSError) as error:
        if "Traceback (" not in str(error):
            raise
        # A loader worker's error arrives with the worker's traceback in front of its message.
        raise type(error)(str(error).rpartition(f"{type(error).__name__}: ")[2].rstrip()) from error
