#!/usr/bin/env python3
"""Measure what the corruption benchmark costs beyond the corruption library, on synthetic 2048 × 1024 photos.

`time` compares the 72 sets under a model that costs nothing with the library alone, called on decoded photos by as
many processes. `memory` gives the peak resident memory for several numbers of images, each in a fresh process.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import mmseg_tapadl

# isort: split
import cv2
import imagecorruptions
import numpy as np
import torch
from mmengine.model import BaseModel
from mmengine.structures import PixelData
from mmseg.models import SegDataPreProcessor

from mmseg_tapadl.corruptions import PROTOCOLS
from mmseg_tapadl.evaluation import evaluate

SIZE = (2048, 1024)


class FreeModel(BaseModel):
    """Normalises its input as a real model does, and then calls every pixel road."""

    def __init__(self) -> None:
        super().__init__(SegDataPreProcessor(mean=[128] * 3, std=[64] * 3, bgr_to_rgb=True))

    def forward(self, inputs: torch.Tensor, data_samples: list, mode: str) -> list:
        for sample in data_samples:
            sample.pred_sem_seg = PixelData(data=torch.zeros(1, *sample.ori_shape, dtype=torch.long))
        return data_samples


def draw_photo() -> np.ndarray:
    """Smooth shapes under faint noise, which make a PNG of a street photo's few megabytes."""
    rng = np.random.default_rng(0)
    smooth = cv2.resize(rng.integers(0, 250, (16, 32, 3), np.uint8), SIZE)
    return smooth + rng.integers(0, 3, smooth.shape, np.uint8)


def lay_out(root: Path, count: int) -> None:
    blocks = np.random.default_rng(0).integers(0, 34, (32, 64), np.uint8)
    label = cv2.resize(blocks, SIZE, interpolation=cv2.INTER_NEAREST)
    for folder, suffix, pixels in (("leftImg8bit", "leftImg8bit", draw_photo()), ("gtFine", "gtFine_labelIds", label)):
        (root / folder / "val/city").mkdir(parents=True)
        cv2.imwrite(str(root / f"{folder}.png"), pixels)
        for number in range(count):
            os.link(root / f"{folder}.png", root / folder / f"val/city/city_000000_{number:06}_{suffix}.png")


def run_benchmark(root: Path, workers: int, **options: object) -> None:
    config = mmseg_tapadl.config_path("_base_/datasets/cityscapes")
    evaluate(config, FreeModel(), root / "work", "cityscapes-c", data_root=root, workers=workers, quiet=True, **options)


def call_library(photo: np.ndarray) -> None:
    for name, severities in PROTOCOLS["paper"].items():
        for severity in severities:
            imagecorruptions.corrupt(photo, severity, name)


def run_library(photos: list[np.ndarray], workers: int) -> None:
    if not workers:
        list(map(call_library, photos))
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        list(pool.map(call_library, photos))


def seconds(job: Callable[[], None]) -> np.ndarray:
    """Wall time, and the CPU time of this process and its children."""
    start = np.array([time.perf_counter(), sum(os.times()[:4])])
    job()
    return np.array([time.perf_counter(), sum(os.times()[:4])]) - start


def peak_memory(count: int, workers: int) -> list[float]:
    """MiB, of this process and of its largest worker."""
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder), count)
        run_benchmark(Path(folder), workers, corruptions=["jpeg_compression"], severities=[1])
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return [resource.getrusage(who).ru_maxrss / unit for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["time", "memory"])
    parser.add_argument("--images", type=int, nargs="+", help="default: 2 for time, 20 and 200 for memory")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    cv2.setNumThreads(0)
    if args.what == "memory":
        for count in args.images or (20, 200):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                own, worker = pool.submit(peak_memory, count, args.workers).result()
            print(f"{count} images: peak of {own:.0f} MiB, and of {worker:.0f} MiB in a worker")
        return
    photo = draw_photo()
    imagecorruptions.corrupt(photo[:32, :32], 1, "glass_blur")  # compile it for both sides
    for count in args.images or (2,):
        with tempfile.TemporaryDirectory() as folder:
            lay_out(Path(folder), count)
            library = seconds(partial(run_library, [photo] * count, args.workers))
            ours = seconds(partial(run_benchmark, Path(folder), args.workers))
        for clock, alone, whole in zip(("wall", "CPU"), library, ours, strict=True):
            print(f"{count} images, {clock}: library {alone:.1f} s, benchmark {whole:.1f} s, {whole / alone:.2f}×")


if __name__ == "__main__":
    main()
