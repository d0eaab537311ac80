#!/usr/bin/env python3
"""Measure `survey` on a synthetic video: its CPU time against decoding and the models alone, and its peak memory."""

import argparse
import resource
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import torch

import mmseg_tapadl as mt
from mmseg_tapadl.datasets.video import Video
from mmseg_tapadl.workflows.survey.run import survey


def film(path: Path, frames: int, height: int, width: int) -> None:
    """A pan across blocks of colour."""
    scene = np.random.default_rng(0).integers(0, 256, (height // 16, width // 4, 3), np.uint8)
    scene = scene.repeat(16, 0).repeat(16, 1)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", Fraction(30), {"preset": "ultrafast"}, width=width, height=len(scene))
        for number in range(frames):
            pixels = np.ascontiguousarray(scene[:, number % (3 * width) :][:, :width])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode(None))


@torch.no_grad()
def bare(models: list[mt.Predictor], video: Path) -> None:
    for pixels in Video(video):
        for model in models:
            model.logits(model.prepare(pixels)[1][0].bgr[None])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="a model and its teacher (default: two single convolutions)")
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--size", nargs=2, type=int, default=(240, 320), metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--memory", action="store_true", help="measure only the peak memory")
    args = parser.parse_args()
    torch.set_num_threads(1)
    model, teacher = (
        map(mt.load, args.models)
        if args.models
        else (mt.Predictor(torch.nn.Conv2d(3, 7, 1), 7, output="logits") for _ in "ab")
    )
    with tempfile.TemporaryDirectory() as folder:
        film(video := Path(folder, "video.mp4"), args.frames, *args.size)
        start = time.process_time()
        survey(model, teacher, [str(video)], Path(folder, "out"))
        middle = time.process_time()
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")
        print(f"On disk: {sum(file.stat().st_size for file in Path(folder, 'out').rglob('*')) / 1e6:.1f} MB")
        if not args.memory:
            bare([model, teacher], video)
            print(f"survey ÷ decoding and the forward passes: {(middle - start) / (time.process_time() - middle):.2f}")


if __name__ == "__main__":
    main()
