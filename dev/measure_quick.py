#!/usr/bin/env python3
"""Measure how near the quick protocol comes to the full one, from finished runs of the full one.

A quick run scores some of the very pixels of the full run. So each draw is summarised from the stored counts, by the
benchmark's own code, and no model runs. The last column is the plain mean of the sets' own mIoU, without the estimate.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np

from mmseg_tapadl.benchmarks.base import Record
from mmseg_tapadl.config import load_config
from mmseg_tapadl.corruptions import protocol_mean
from mmseg_tapadl.evaluation import read_result
from mmseg_tapadl.evaluation.scoring import check_benchmark
from mmseg_tapadl.evaluation.sets import read_set
from mmseg_tapadl.text import grid


def errors(folder: Path, args: argparse.Namespace) -> list:
    (full,) = (entry for entry in read_result(folder).values() if entry["protocol"] == "paper")
    stored = cache(lambda name: dict(read_set(folder / full["sets"][name]["file"])))
    options = dict(data_root=args.data_root, split=full["dataset"]["split"], protocol="quick", share=args.share)
    rows = []
    for draw in range(args.draws):
        job = check_benchmark(load_config(args.config), "corruptions", draw=draw, **options)

        def records(name: str, job=job) -> Record:  # type: ignore[no-untyped-def]
            rows = {key: stored(name)[key][list(job.sets[name])] for key in ("counts", "bins", "checksum")}
            return stored(name) | rows | dict(worst=np.zeros((0, 2)), levels=np.zeros((2, 1)))

        quick = job.summarise(records)
        own = {name: scores["own_mIoU"] for name, scores in quick.sets.items() if name != "clean"}
        rows.append([quick.scores["mIoU"].value, *quick.details["estimate"]["interval"], protocol_mean(own)])
    error, low, high, plain = (np.array(rows) - full["mIoU"]).T
    covered = f"{((low <= 0) & (high >= 0)).sum()} of {args.draws}"
    return [str(folder), full["mIoU"], error.mean(), abs(error).mean(), covered, (high - low).mean(), plain.mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="one that names the data")
    parser.add_argument("folders", nargs="+", type=Path, help="work folders, each with one run of the paper protocol")
    parser.add_argument("--data-root")
    parser.add_argument("--share", type=float)
    parser.add_argument("--draws", type=int, default=20)
    args = parser.parse_args()
    columns = ["run", "full mIoU", "bias", "mean error", "covered", "interval's width", "bias without the estimate"]
    print(grid(columns, [errors(folder, args) for folder in args.folders]))


if __name__ == "__main__":
    main()
