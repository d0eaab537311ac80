#!/usr/bin/env python3
"""Write the arguments of every command into docs/reference/commands.md, below its mark. A test keeps them current."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from mmseg_tapadl.cli import command_parser
from mmseg_tapadl.commands import TASKS

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
MARK = "<!-- dev/command_reference.py writes the rest of this page. -->"


def page() -> str:
    parsers = {name: command_parser(name) for commands in TASKS.values() for name in commands}
    rows = {name: list(_rows(parser)) for name, parser in parsers.items()}
    uses = Counter(row for own in rows.values() for row in own if row[0].startswith("--"))
    shared = {row[0]: row for row, count in reversed(uses.most_common()) if count > 1}  # one meaning for each flag
    blocks = [PAGE.read_text("utf-8").partition(MARK)[0] + MARK]
    for task, commands in TASKS.items():
        blocks.append(f"## {task}")
        for name in commands:
            texts = _plain(" ".join(filter(None, [parsers[name].description, parsers[name].epilog])))
            flags = ", ".join(f"`{row[0].split()[0]}`" for row in rows[name] if row in shared.values())
            blocks += [f"### {name}", texts, _table([row for row in rows[name] if row not in shared.values()])]
            blocks.append(flags and f"[Shared flags](#shared-flags): {flags}.")
    blocks += ["## Shared flags", _table(sorted(shared.values()))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _rows(parser: argparse.ArgumentParser) -> Iterator[tuple[str, str]]:
    """Argparse's own layout differs between Python's releases."""
    actions = [action for action in parser._actions if action.dest not in ("help", "debug")]
    for action in sorted(actions, key=lambda action: bool(action.option_strings)):
        choices = ", ".join(map(str, action.choices or ()))
        value = action.metavar or (f"{{{choices}}}" if choices else action.dest.upper())
        value = "" if action.nargs == 0 else value if isinstance(value, str) else " ".join(value)
        value = f"[{value}]" if action.nargs == "?" else value
        words = [*action.option_strings[:1], value, "..." * (action.nargs in ("+", "*"))]
        yield " ".join(filter(None, words)), (action.help or "") % dict(default=action.default, choices=choices)


def _table(rows: list[tuple[str, str]]) -> str:
    lines = [f"| `{argument}` | {_plain(meaning)} |" for argument, meaning in rows]
    return "\n".join(["| Argument | Meaning |\n|---|---|", *lines]) if rows else ""


def _plain(text: str) -> str:
    return text.replace("<", "&lt;").replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
