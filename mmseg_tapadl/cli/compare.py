"""`mmseg-tapadl compare`."""

import argparse
import math
import sys

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.comparison import compare, read_side
from mmseg_tapadl.evaluation.report.formats import as_text
from mmseg_tapadl.evaluation.report.table import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit code is 1 if a limit is exceeded, 2 if the results cannot be compared, and otherwise 0."
    parser.add_argument("old", metavar="OLD", help="the baseline's work folder of `test`, or its results.json")
    parser.add_argument("new", nargs="+", metavar="NEW", help="the same for each model to compare with it")
    parser.add_argument(
        "--max-drop",
        nargs="+",
        action="extend",
        type=_limit,
        default=[],
        metavar="NAME=POINTS",
        help="fail if NAME gets worse by more than POINTS. NAME is a score, a condition, a class or CONDITION/CLASS, "
        "as in mIoU=1 night=0 night/person=2. BENCHMARK:NAME limits it on that benchmark alone",
    )


def run(args: argparse.Namespace) -> None:
    limits = dict(args.max_drop)
    try:
        old = read_side(args.old)
        compared = [compare(old, read_side(new), limits) for new in args.new]
    except (InputError, OSError) as error:
        if args.debug:
            raise
        print(f"mmseg-tapadl compare: error: {error}", file=sys.stderr)
        sys.exit(2)
    print(*(as_text(table) for table, _ in compared), sep="\n\n")
    if passed := [one_line(sentence) for _, own in compared for sentence in own]:
        sys.exit("\n".join(passed))
    if limits:
        print("PASSED: no limit is exceeded.")


def _limit(text: str) -> tuple[str, float]:
    name, _, points = text.rpartition("=")
    try:
        if name and math.isfinite(float(points)):
            return name, float(points)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not NAME=POINTS, such as night=1.5")
