"""`mmseg-tapadl init`."""

import argparse
import os
import shlex
from dataclasses import fields
from pathlib import Path

from mmengine.registry import DefaultScope

from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets.annotations import FORMATS
from mmseg_tapadl.datasets.annotations.export import BOXES, OVERLAPS
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.outputs import check_output_file
from mmseg_tapadl.workflows.init.adding import plan_addition
from mmseg_tapadl.workflows.init.config_text import addition_text, config_text
from mmseg_tapadl.workflows.init.distillation import plan_distillation
from mmseg_tapadl.workflows.init.exported import plan_export
from mmseg_tapadl.workflows.init.models import choose_model
from mmseg_tapadl.workflows.init.plan import Plan, Request
from mmseg_tapadl.workflows.init.published import PUBLISHED, find_published, plan_published


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the folder into which the export was unpacked")
    parser.add_argument("--out", required=True, metavar="FILE.py", help="the config to write")
    parser.add_argument("--overwrite", "--force", action="store_true", help="replace the output file if it exists")
    parser.add_argument(
        "--model",
        help="the network: fast (real-time MobileNetV3), teacher (high-resolution DINOv2, for distillation), "
        "teacher-base (the same on DINOv2-base), dinov2, dinov2-base, nano (tiny, trained from scratch on a CPU), "
        "fan (the paper's, whose weights are non-commercial), "
        "timm:NAME (any timm encoder) or mmseg::CONFIG (any MMSegmentation network) (default: dinov2)",
    )
    parser.add_argument(
        "--add-to",
        metavar="CONFIG",
        help="inherit this config, and add DATA to its images. Name the condition of DATA, as in --conditions night",
    )
    distillation = parser.add_argument_group("distillation: learning from a teacher's pseudo-labels too")
    distillation.add_argument("--teacher", metavar="RUN", help="a trained model's folder, checkpoint or ONNX file")
    distillation.add_argument(
        "--footage",
        nargs="+",
        metavar="PATH",
        help="unlabelled images, videos or folders of them, such as night drives",
    )
    files = parser.add_argument_group("if the layout is not recognised")
    files.add_argument(
        "--format",
        choices=[*FORMATS, *PUBLISHED],
        metavar="NAME",
        help="the data's format: %(choices)s (default: detected)",
    )
    files.add_argument("--photos", metavar="DIR", help="the images' folder, if the export has none")
    files.add_argument("--labels", metavar="PATH", help="the labels' folder, or one JSON file of several")
    files.add_argument("--bit-depth", type=int, metavar="N", help="how many bits of a 16-bit image hold data")
    labels = parser.add_argument_group("classes")
    labels.add_argument(
        "--classes",
        nargs="+",
        metavar="NAME",
        help="the class names in order, or VALUE=NAME pairs, or a text file of names",
    )
    labels.add_argument(
        "--first-value",
        type=int,
        choices=[0, 1, -1],
        help="the mask value of the first class in the list of names; -1 drops that name",
    )
    labels.add_argument("--ignore", nargs="+", default=(), metavar="NAME", help="classes or mask values to leave out")
    labels.add_argument(
        "--unlabelled",
        choices=["background", "ignore"],
        help="how to treat the pixels that no shape covers (default: background, but thin gaps are ignored)",
    )
    labels.add_argument(
        "--overlap",
        choices=OVERLAPS,
        help="which of two overlapping shapes gets the pixels (default: later for LabelMe, else smaller)",
    )
    labels.add_argument("--boxes", choices=BOXES, help="how to treat a bounding box that has no polygon or mask")
    validation = parser.add_argument_group("validation")
    validation.add_argument(
        "--conditions",
        nargs="*",
        metavar="NAME",
        help="groups of images to score separately, as folder names or NAME=PATTERN "
        "(default: those with names such as day, night or rain)",
    )
    validation.add_argument(
        "--val-share",
        type=_share,
        metavar="SHARE",
        help="the fraction held out for validation if the export has no split (default: 0.2)",
    )
    validation.add_argument(
        "--drop-shared",
        action="store_true",
        help="drop training images that are duplicated in the validation or test split",
    )


def run(args: argparse.Namespace) -> None:
    out, root = Path(args.out).expanduser(), Path(os.path.abspath(os.path.expanduser(args.data)))
    if out.suffix != ".py":
        raise InputError(f"--out must name a file that ends in .py, not {out}.")
    check_output_file(out, args.overwrite)
    request = Request(**{field.name: getattr(args, field.name) for field in fields(Request)})
    with DefaultScope.overwrite_default_scope("mmseg"):
        plan, text = _addition(args, root, request) if args.add_to else _new_config(args, root, request)
    if plan.record:
        check_output_file(request.record, args.overwrite or plan.keeps_record)
        plan.record.write(request.record)
        plan.findings.append(f"Wrote {request.record}, which records the splits. Keep it beside the config.")
    with atomic_write(out) as partial:
        partial.write_text(text, "utf-8")
    print(f"Read {plan.dataset['data_root']} as {plan.title}.", *plan.findings, sep="\n")
    print(f"Wrote {out}. Train it with: mmseg-tapadl train {shlex.quote(str(out))}")


def _new_config(args: argparse.Namespace, root: Path, request: Request) -> tuple[Plan, str]:
    model, name = choose_model(args.model or "dinov2"), args.format or find_published(root)
    plan = plan_published(name, root, request) if name in PUBLISHED else plan_export(root, request)
    plan.findings.append(model.about)
    return plan, config_text(plan, model, request.record, plan_distillation(args.teacher, args.footage, plan.classes))


def _addition(args: argparse.Namespace, root: Path, request: Request) -> tuple[Plan, str]:
    if args.model or args.teacher or args.footage or args.format in PUBLISHED:
        raise InputError(
            "--add-to keeps the model of the config that it inherits. Drop --model, --teacher, --footage and --format."
        )
    cfg = load_config(args.add_to)
    if Path(cfg.filename).resolve() == Path(args.out).expanduser().resolve():
        raise InputError(f"The new config inherits {args.add_to}, so it needs a name of its own. Choose another --out.")
    plan = plan_addition(root, request, cfg)
    return plan, addition_text(plan, cfg, request.record)


def _share(text: str) -> float:
    if not 0 < float(text) <= 0.5:
        raise argparse.ArgumentTypeError(f"{text} is not above 0 and at most 0.5")
    return float(text)
