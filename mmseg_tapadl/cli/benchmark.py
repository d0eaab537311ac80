"""`mmseg-tapadl benchmark`: the time and memory of the ops and of whole models, side by side."""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import torch
from mmengine.config import Config

from mmseg_tapadl import devices
from mmseg_tapadl.analysis.performance import networks, operators
from mmseg_tapadl.analysis.performance.measure import Row, Setting
from mmseg_tapadl.analysis.performance.tables import machine, tables
from mmseg_tapadl.cli._arguments import add_cfg_options, positive
from mmseg_tapadl.config import is_classification, load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import write_json
from mmseg_tapadl.inference import latency
from mmseg_tapadl.inference.onnx import Onnx
from mmseg_tapadl.outputs import check_output_file
from mmseg_tapadl.version import __version__

PARTS = ("ops", "time", "memory", "augmentation", "attack")
FORMAT = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        nargs="?",
        default="fan_tapadl_cityscapes",
        help="a segmentor's config, or an exported .onnx file for its latency and size (default: %(default)s)",
    )
    add_cfg_options(parser)
    parser.add_argument(
        "--baseline",
        metavar="CONFIG",
        help="the config or .onnx file to time it against (default: stock SegFormer-B5, or none for .onnx)",
    )
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS[:-1], help="the parts to run (default: all but attack)"
    )
    parser.add_argument(
        "--size",
        type=positive,
        help="the image's side in pixels; the parts ops and memory also run at twice this side "
        "(default: 512, or an ONNX file's own size)",
    )
    parser.add_argument("--repeats", type=positive, help="timed runs of each job (default: 5, or 20 for .onnx)")
    parser.add_argument("--threads", type=positive, help="the CPU threads of ONNX Runtime (default: 1)")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="where to measure (default: the GPU if there is one)")
    parser.add_argument("--amp", action="store_true", help="measure in mixed precision")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="also write the figures as JSON. Save it as latency.json in a work folder for `report` to show them",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output file if it exists")


def run(args: argparse.Namespace) -> None:
    if args.size and not 64 <= args.size <= 2048:
        raise InputError(f"--size must be from 64 to 2048, not {args.size}.")
    if args.out:
        check_output_file(args.out, args.overwrite)
    if args.config.lower().endswith(".onnx"):
        _run_onnx(args)
    else:
        _run_torch(args)


def _run_onnx(args: argparse.Namespace) -> None:
    if args.device == "cuda" or args.amp or args.cfg_options or args.only != PARTS[:-1]:
        raise InputError("An ONNX file runs as it is, on the CPU. Drop --device, --amp, --cfg-options and --only.")
    threads = args.threads or 1
    models = [Onnx(Path(file), threads=threads) for file in (args.baseline, args.config) if file]
    timings = latency.measure(models, args.size and (args.size, args.size), args.repeats or 20)
    print(latency.describe(timings, threads))
    if args.out:
        latency.write_timings(args.out, timings, threads)


def _run_torch(args: argparse.Namespace) -> None:
    if args.threads:
        raise InputError("--threads is for an ONNX file. A config is timed on one thread, or on the GPU.")
    args.size, args.repeats = args.size or 512, args.repeats or 5
    device = torch.device("cpu") if args.device == "cpu" else devices.choose_device()
    if args.device == "cuda" and device.type != "cuda":
        raise InputError("--device cuda needs a GPU, and PyTorch sees none. Use --device cpu.")
    setting = Setting(device, args.amp, args.repeats)
    measurements = _measure(args, setting)

    rows, threads = [], torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with devices.tf32(True):  # as in training
            where = f"{machine(device)}; {devices.precision(device, setting.dtype)}"
            print(f"{where}; batch 1; times are medians of {args.repeats}.", flush=True)
            for part in measurements:
                for _, group in itertools.groupby(part, lambda row: row.measure):
                    rows += (compared := list(group))
                    print(*tables(compared), flush=True)
    finally:
        torch.set_num_threads(threads)
    if args.out:
        result = dict(format=FORMAT, version=__version__, machine=where, rows=[asdict(row) for row in rows])
        write_json(args.out, result, indent=2)


def _measure(args: argparse.Namespace, setting: Setting) -> list[Iterator[Row]]:
    """Reads the configs now. Nothing is measured until its rows are asked for."""
    name, cfg = Path(args.config).stem, _segmentor(args.config, args.cfg_options)
    timed = {name: cfg}
    if (plain := networks.without_tap_and_adl(cfg)) is not None:
        timed["without TAP and ADL"] = plain
    if args.baseline:
        timed[f"baseline: {Path(args.baseline).stem}"] = _segmentor(args.baseline)
    else:
        timed["stock SegFormer-B5"] = Config(dict(model=networks.SEGFORMER_B5))

    parts, side = [], args.size // 16
    if "ops" in args.only:
        parts.append(operators.tap_times(2 * side, setting))
        parts += [operators.attention_times(tokens, setting) for tokens in (side**2, 4 * side**2)]
    if "time" in args.only:
        parts.append(networks.model_times(timed, args.size, setting))
    if "memory" in args.only:
        parts.append(networks.model_memory(name, cfg, args.size, setting))
    if "augmentation" in args.only:
        parts.append(networks.augmentation_times(cfg, args.size, setting))
    if "attack" in args.only:
        parts.append(networks.attack_times(cfg, args.size, setting))
    return parts


def _segmentor(config: str, options: dict | None = None) -> Config:
    cfg = load_config(config, options)
    if is_classification(cfg) or "decode_head" not in cfg.get("model", {}):
        raise InputError(f"{config} is not a segmentor. The benchmark takes a config such as fan_tapadl_cityscapes.")
    return cfg
