#!/usr/bin/env python3
"""Write the arguments of every command into docs/reference/commands.md, below its mark. A test keeps them current."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from mmseg_tapadl.cli import command_parser
from mmseg_tapadl.commands import TASKS

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
MARK = "<!-- dev/command_reference.py writes the rest of this page. -->"


def page() -> str:
    blocks = [PAGE.read_text("utf-8").partition(MARK)[0] + MARK]
    for task, commands in TASKS.items():
        blocks.append(f"## {task}")
        for name in commands:
            parser = command_parser(name)
            texts = _plain(" ".join(filter(None, [parser.description, parser.epilog])))
            blocks += [f"### {name}", texts, "\n".join(_table(parser))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(parser: argparse.ArgumentParser) -> Iterator[str]:
    """Argparse's own layout differs between Python's releases."""
    actions = [action for action in parser._actions if action.dest not in ("help", "debug")]
    if actions:
        yield "| Argument | Meaning |\n|---|---|"
    for action in sorted(actions, key=lambda action: bool(action.option_strings)):
        choices = ", ".join(map(str, action.choices or ()))
        value = action.metavar or (f"{{{choices}}}" if choices else action.dest.upper())
        value = "" if action.nargs == 0 else value if isinstance(value, str) else " ".join(value)
        words = [*action.option_strings[:1], value, "..." * (action.nargs in ("+", "*"))]
        meaning = (action.help or "") % dict(default=action.default, choices=choices)
        yield f"| `{' '.join(filter(None, words))}` | {_plain(meaning)} |"


def _plain(text: str) -> str:
    return text.replace("<", "&lt;").replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
