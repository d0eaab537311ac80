"""The latency and size of ONNX files, and the file that hands them to the report."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import versioned_json, write_json
from mmseg_tapadl.inference.onnx import Onnx
from mmseg_tapadl.text import counted, grid

FILE_NAME = "latency.json"
VERSION = 1
_WARM_UP = 2


class Timing(NamedTuple):
    """`milliseconds` is the median wall time of one run of the graph, on an input of the shape `input`."""

    name: str
    sha256: str
    input: list[int]
    milliseconds: float
    megabytes: float


def measure(models: Sequence[Onnx], size: Sequence[int] | None, repeats: int) -> list[Timing]:
    """Time each graph on what it gets of an image of `size`, which is by default the first model's usual one."""
    image = np.random.default_rng(0).integers(0, 256, (*(size or models[0].usual_size), 3), np.uint8)
    seconds = np.empty((_WARM_UP + repeats, len(models)))
    try:
        inputs = [model.graph_input(model.prepare(image)[1][0].bgr[None]) for model in models]
        for repeat, index in np.ndindex(seconds.shape):  # in turns, so that a busy spell slows all alike
            start = time.perf_counter()
            models[index].run_graph(inputs[index])
            seconds[repeat, index] = time.perf_counter() - start
    except RuntimeError as error:
        raise InputError(f"A graph fails on an image of {image.shape[1]} × {image.shape[0]}: {error}") from error
    sizes = [Path(str(model.source)).stat().st_size / 1e6 for model in models]
    return [
        Timing(model.name, model.describe()["weights"], list(own.shape), 1000 * float(median), megabytes)
        for model, own, median, megabytes in zip(models, inputs, np.median(seconds[_WARM_UP:], 0), sizes, strict=True)
    ]


def describe(timings: Sequence[Timing], threads: int) -> str:
    first = timings[0].milliseconds
    rows = [
        [each.name, " × ".join(map(str, each.input)), each.megabytes, each.milliseconds, each.milliseconds / first]
        for each in timings
    ]
    table = grid(["file", "input", "size, MB", "latency, ms", "against the first"], rows)
    return f"{table}\nThe latency is that of ONNX Runtime on {counted(threads, 'thread')} of this machine's CPU."


def write_timings(path: Path, timings: Sequence[Timing], threads: int) -> None:
    write_json(path, dict(version=VERSION, threads=threads, files=[each._asdict() for each in timings]))


def figures(path: Path, sha256: str | None) -> dict[str, float]:
    """By their headings, the figures that `path` holds for the ONNX file of this hash, if any."""
    if not path.is_file():
        return {}
    with versioned_json(path, VERSION, "Write it again with `mmseg-tapadl benchmark`.") as content:
        heading = f"Latency (ms, {counted(int(content['threads']), 'thread')})"
        own = [each for each in content["files"] if each["sha256"] == sha256]
        return {heading: float(own[0]["milliseconds"]), "Size (MB)": float(own[0]["megabytes"])} if own else {}
