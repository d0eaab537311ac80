#!/usr/bin/env python3
"""Measure what scoring costs besides the model, on synthetic images.

`further` gives the CPU time that a further model adds to a shared pass, over that of its bare work: the forward pass,
the resize, the argmax and the counting. `quick` compares the quick protocol with the full one under a model that costs
nothing, and keeps to its share from 30 images on. `memory` gives the peak resident memory for several numbers of
images, and `against` compares the time with another checkout's. Those two score a clean and a corrupted set in fresh
processes, with a sliding model of a few thousand weights.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import mmseg_tapadl

# isort: split
import cv2
import numpy as np
import torch
from mmengine.config import Config
from mmengine.model import BaseModel
from mmengine.structures import PixelData
from mmseg.models import SegDataPreProcessor

from mmseg_tapadl.config import load_config
from mmseg_tapadl.corruptions import corrupt
from mmseg_tapadl.evaluation import evaluate
from mmseg_tapadl.models.building import build_model

ROOT = Path(__file__).resolve().parents[1]
TINY = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(type="SegDataPreProcessor", mean=[128] * 3, std=[64] * 3, bgr_to_rgb=True),
    backbone=dict(
        type="ResNet",
        depth=18,
        stem_channels=8,
        base_channels=8,
        num_stages=1,
        strides=[1],
        dilations=[1],
        out_indices=[0],
    ),
    decode_head=dict(type="FCNHead", in_channels=8, channels=8, in_index=0, num_convs=1, num_classes=19),
)


class FreeModel(BaseModel):
    """Normalises its input as a real model does, and then calls every pixel road."""

    def __init__(self) -> None:
        super().__init__(SegDataPreProcessor(mean=[128] * 3, std=[64] * 3, bgr_to_rgb=True))

    def forward(self, inputs: torch.Tensor, data_samples: list, mode: str) -> list:
        for sample in data_samples:
            sample.pred_sem_seg = PixelData(data=torch.zeros(1, *sample.ori_shape, dtype=torch.long))
        return data_samples


def draw_image(size: Sequence[int]) -> np.ndarray:
    """Smooth shapes under faint noise, which make a PNG of a street image's few megabytes."""
    rng = np.random.default_rng(0)
    smooth = cv2.resize(rng.integers(0, 250, (16, 32, 3), np.uint8), size)
    return smooth + rng.integers(0, 3, smooth.shape, np.uint8)


def lay_out(root: Path, count: int, size: Sequence[int]) -> None:
    blocks = np.random.default_rng(0).integers(0, 34, (32, 64), np.uint8)
    label = cv2.resize(blocks, size, interpolation=cv2.INTER_NEAREST)
    for folder, suffix, pixels in (
        ("leftImg8bit", "leftImg8bit", draw_image(size)),
        ("gtFine", "gtFine_labelIds", label),
    ):
        (root / folder / "val/city").mkdir(parents=True)
        cv2.imwrite(str(root / f"{folder}.png"), pixels)
        for number in range(count):
            os.link(root / f"{folder}.png", root / folder / f"val/city/city_000000_{number:06}_{suffix}.png")


def data_config(size: Sequence[int]) -> Config:
    return load_config("_base_/datasets/cityscapes", {"test_dataloader.dataset.pipeline.1.scale": tuple(size)})


def run_benchmark(root: Path, size: Sequence[int], workers: int) -> dict:
    cfg = data_config(size)
    cfg.model = dict(TINY, test_cfg=dict(mode="slide", crop_size=[size[1]] * 2, stride=[size[1] * 3 // 4] * 2))
    torch.manual_seed(0)
    options = dict(data_root=root, workers=workers, quiet=True, corruptions=["jpeg_compression"], severities=[1])
    return evaluate(cfg, build_model(cfg), root / "work", "cityscapes-c", **options)


def seconds(job: Callable[[], object]) -> np.ndarray:
    """Wall time, and the CPU time of this process and its children."""
    start = np.array([time.perf_counter(), sum(os.times()[:4])])
    job()
    return np.array([time.perf_counter(), sum(os.times()[:4])]) - start


def once(args: argparse.Namespace) -> None:
    """One measurement, as a line of JSON. Memory is in MiB, of this process and of its largest worker."""
    entry: dict = {}
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder), args.images[0], args.size)
        wall, cpu = seconds(lambda: entry.update(run_benchmark(Path(folder), args.size, args.workers)))
    unit = 2**20 if sys.platform == "darwin" else 2**10
    own, worker = (resource.getrusage(who).ru_maxrss / unit for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(
        json.dumps(dict(wall=wall, CPU=cpu, own=own, worker=worker, mIoU=entry["mIoU"], package=mmseg_tapadl.__file__))
    )


def in_checkout(checkout: Path, count: int, args: argparse.Namespace) -> dict:
    """`once` in a fresh process that imports the package from there."""
    flags = ["--images", count, "--size", *args.size, "--workers", args.workers]
    environment = dict(os.environ, PYTHONPATH=str(checkout))
    output = subprocess.check_output([sys.executable, __file__, "once", *map(str, flags)], env=environment)
    found = json.loads(output.splitlines()[-1])
    if Path(found["package"]).resolve().parents[1] != checkout:
        sys.exit(f"{checkout} is not a checkout of mmseg_tapadl.")
    return found


def memory(args: argparse.Namespace) -> None:
    for count in args.images or (100, 1000):
        print(
            "{} images: peak of {own:.0f} MiB, and of {worker:.0f} MiB in a worker".format(
                count, **in_checkout(ROOT, count, args)
            )
        )


def against(args: argparse.Namespace) -> None:
    """A round for each of `--images`. The checkouts take turns to go first, as a machine's speed drifts."""
    checkouts, ratios = [ROOT, args.checkout.resolve()], []
    for number, count in enumerate(args.images or (30,) * 4):
        found = {path: in_checkout(path, count, args) for path in checkouts[:: -1 if number % 2 else 1]}
        here, there = (found[path] for path in checkouts)
        ratios.append([here[clock] / there[clock] for clock in ("wall", "CPU")])
        for place, run in dict(here=here, there=there).items():
            print(f"{count} images {place}: {run['wall']:.1f} s, {run['CPU']:.1f} s of CPU, mIoU {run['mIoU']:.6f}")
    print("Here over there, as the median of the rounds: wall {:.2f}×, CPU {:.2f}×".format(*np.median(ratios, 0)))


def timed(root: Path, args: argparse.Namespace, models: list, **options: object) -> np.ndarray:
    """The `seconds` of one pass of these models over the corrupted sets."""
    options |= dict(config=data_config(args.size), data_root=root, work_dir=root / "work", workers=args.workers)
    return seconds(lambda: mmseg_tapadl.score(models, "cityscapes-c", quiet=True, **options))


@torch.no_grad()
def bare_work(module: torch.nn.Module, size: Sequence[int], count: int) -> None:
    image = torch.from_numpy(draw_image(size)).permute(2, 0, 1)[None]
    label = torch.randint(19, size[::-1])
    for _ in range(count):
        logits = torch.nn.functional.interpolate(module(image / 255), label.shape, mode="bilinear")
        torch.bincount((19 * label + logits[0].max(0).indices).flatten(), minlength=19 * 19)


def further(args: argparse.Namespace) -> None:
    """On the clean set and five cheap corrupted ones, with models that give 19 logits at a quarter of the size."""
    models = [mmseg_tapadl.Predictor(torch.nn.Conv2d(3, 19, 4, 4), "cityscapes") for _ in range(4)]
    for count in args.images or (8,) * 3:
        with tempfile.TemporaryDirectory() as folder:
            lay_out(Path(folder), count, args.size)
            timed(Path(folder), args, models[:1], corruptions=["contrast"], severities=[1], max_images=1)  # to warm up
            one, four = (timed(Path(folder), args, own, corruptions=["contrast"])[1] for own in (models[:1], models))
        added, bare = (four - one) / 3, seconds(partial(bare_work, models[0].module, args.size, 6 * count))[1]
        print(f"{count} images, CPU: a further model {added:.2f} s, its bare work {bare:.2f} s, {added / bare:.2f}×")


def quick(args: argparse.Namespace) -> None:
    corrupt(draw_image((32, 32)), "warm-up", "glass_blur", 1)  # compile it for both sides
    for count in args.images or (57,):
        with tempfile.TemporaryDirectory() as folder:
            lay_out(Path(folder), count, args.size)
            full, some = (timed(Path(folder), args, [FreeModel()], protocol=name) for name in ("paper", "quick"))
        for clock, first, second in zip(("wall", "CPU"), full, some, strict=True):
            print(f"{count} images, {clock}: full {first:.1f} s, quick {second:.1f} s, {second / first:.3f}×")


def main() -> None:
    jobs = dict(further=further, quick=quick, memory=memory, against=against, once=once)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=jobs, metavar="further|quick|memory|against")
    parser.add_argument("checkout", nargs="?", type=Path, help="for `against`")
    parser.add_argument("--images", type=int, nargs="+", help="a number for each round")
    parser.add_argument("--size", type=int, nargs=2, default=(2048, 1024), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    if (args.what == "against") != bool(args.checkout):
        parser.error("`against` needs a checkout, and the others take none")
    cv2.setNumThreads(0)
    jobs[args.what](args)


if __name__ == "__main__":
    main()
