"""Writing a plan as a config that a person can read and edit."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.config import load_config
from mmseg_tapadl.workflows.init.models import CLASS_COUNT, CROP_SIZE, Code, Model
from mmseg_tapadl.workflows.init.plan import Plan

_COMMENTS = dict(
    unlabelled="the class of the pixels that no shape covers; None ignores them",
    thin_gaps="those between shapes are not of that class",
    overlap='where two shapes overlap, the "later" or the "smaller" one wins',
    rename="a name in the labels, and its class, or None to ignore it",
    label_values="the value of each class in the masks",
    label_table="each value or colour in the masks, and its class's number; 255 is ignored",
    listed="the export's own list, which any other export must have too",
    drop_shared="an image that two splits list is left out of the first",
    holdout_file="which images are for validation; keep this file beside the config",
    conditions="each gets its own score",
    absent_classes="in no training image",
)
_WIDTH = 116


def config_text(plan: Plan, model: Model, record: Path, further: Mapping[str, Any]) -> str:
    """`record` is the path of the plan's split record, and `further` holds more settings of the config."""
    base = load_config(f"_base_/own/{model.base}")
    scale, side = model.fit(plan.sizes)
    resize, crop = ([key in step for step in base.train_pipeline].index(True) for key in ("scale", "crop_size"))
    steps = "".join(f"\ntrain_pipeline.insert(-1, {_literal(step)})" for step in model.steps)
    blocks = {"model": {}, **copy.deepcopy(dict(model.settings)), **further}
    network = blocks["model"]
    network.setdefault("data_preprocessor", {})["size"] = CROP_SIZE
    if "model" in base:
        network.setdefault("decode_head", {})["num_classes"] = CLASS_COUNT
    if (network.get("test_cfg") or base.get("model", {}).get("test_cfg", {})).get("mode") == "slide":
        network.setdefault("test_cfg", {}).update(crop_size=CROP_SIZE, stride=(side * 2 // 3,) * 2)
    assignments = "\n".join(f"{key} = {_nested(value, 0, len(key) + 3)}" for key, value in blocks.items())
    (train, val, test), batch = plan.splits, base.train_dataloader.batch_size
    return f"""\
# Written by `mmseg-tapadl init` for {plan.title}.
# {model.about}
_base_ = [__import__("mmseg_tapadl").config_path("_base_/own/{model.base}")]

{_data(plan, record)}

scale = {scale}  # images are resized to fit these long and short sides
crop_size = {(side, side)}
train_pipeline = _base_.train_pipeline
train_pipeline[{resize}].update(scale=scale)
train_pipeline[{crop}].update(crop_size=crop_size){steps}
test_pipeline = _base_.test_pipeline
test_pipeline[1].update(scale=scale)
tta_pipeline = [*test_pipeline[:2], _base_.tta_pipeline[-1]]

{assignments}
train_dataloader = dict(batch_size={batch}, dataset=dict(data, split="{train}", pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(data, split="{val}", pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(data, split="{test}", pipeline=test_pipeline))
train_cfg = dict(max_iters={base.train_cfg.max_iters}, val_interval={base.train_cfg.val_interval})
default_hooks = dict(checkpoint=dict(save_best="{plan.best}"))
"""


def addition_text(plan: Plan, cfg: Config, record: Path) -> str:
    """A config that inherits `cfg`, and joins the plan's data to those of its loaders that have a split in the plan."""
    loaders = []
    for name, split in zip(("train", "val", "test"), plan.splits, strict=True):
        if split and cfg.get(f"{name}_dataloader"):
            earlier = f"_base_.{name}_dataloader.dataset"
            path, dataset = earlier, cfg[f"{name}_dataloader"].dataset
            while "dataset" in dataset or "datasets" in dataset:
                inner = "dataset" in dataset
                path += ".dataset" if inner else ".datasets[0]"
                dataset = dataset.dataset if inner else dataset.datasets[0]
            loaders.append(
                f'{name}_sets = [{earlier}, dict(data, split="{split}", pipeline={path}.pipeline)]\n'
                f'{name}_dataloader = dict(dataset=dict(_delete_=True, type="ConcatDataset", datasets={name}_sets))'
            )
    if plan.splits[1] and cfg.get("default_hooks", {}).get("checkpoint", {}).get("save_best") == "mIoU":
        loaders.append(f'default_hooks = dict(checkpoint=dict(save_best="{plan.best}"))')
    start = f"# Written by `mmseg-tapadl init --add-to` for {plan.title}."
    base = f"_base_ = [{_literal(str(Path(cfg.filename).absolute()))}]"
    return "\n".join([start, base, "", _data(plan, record), "", *loaders, ""])


def _data(plan: Plan, record: Path) -> str:
    """The variables `classes`, `palette` and `data`."""
    settings = "\n".join(_setting(key, value) for key, value in plan.dataset.items())
    if plan.record:
        # MMEngine pastes the config's folder into its source, where a quote would end the text.
        folder = _literal(str(record.absolute().parent))
        folder = '"{{ fileDirname }}"' if folder[1:-1] == str(record.absolute().parent) else folder
        settings += f"\n    # {_COMMENTS['holdout_file']}\n    holdout_file={folder[:-1]}/{_literal(record.name)[1:]},"
    return f"""\
classes = {_wrapped(plan.classes, "classes")}
palette = {_wrapped(plan.palette, "palette")}
data = dict(
{settings}
    metainfo=dict(classes=classes, palette=palette),
)"""


def _setting(key: str, value: Any) -> str:
    text = _wrapped(value, key).replace("\n", "\n    ") if isinstance(value, list) else _literal(value)
    line, comment = f"    {key}={text},", _COMMENTS.get(key)
    if comment is None:
        return line
    return f"{line}  # {comment}" if len(line + comment) <= _WIDTH else f"    # {comment}\n{line}"


def _literal(value: Any) -> str:
    """Python for a value. MMEngine fills in `{{ ... }}` anywhere in a config, so no text holds a bare `{`.

    It also gives a meaning to keys such as `type`, so a user's names go into lists of pairs, and never into a dict.
    """
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        return '"{}"'.format("".join({'"': r"\"", "{": r"\x7b"}.get(letter) or repr(letter)[1:-1] for letter in value))
    if isinstance(value, tuple):
        return f"({_literal(value[0])},)" if len(value) == 1 else f"({', '.join(map(_literal, value))})"
    if isinstance(value, Mapping):
        start, keys, end = _brackets(value)
        return start + ", ".join(key + _literal(item) for key, item in zip(keys, value.values(), strict=True)) + end
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return repr(value)


def _brackets(value: Mapping) -> tuple[str, list[str], str]:
    """The text before a dict's items, before each of its values, and after them."""
    if all(isinstance(key, str) and key.isidentifier() for key in value):
        return "dict(", [f"{key}=" for key in value], ")"
    return "{", [f"{_literal(key)}: " for key in value], "}"


def _nested(value: Any, indent: int, column: int) -> str:
    """Python for a value that starts at `column`. Where that is too long, each of its items gets a line."""
    if column + len(text := _literal(value)) <= _WIDTH or not isinstance(value, Mapping | list):
        return text
    start, keys, end = _brackets(value) if isinstance(value, Mapping) else ("[", [""] * len(value), "]")
    items, inner = value.values() if isinstance(value, Mapping) else value, indent + 4
    lines = (
        f"{' ' * inner}{key}{_nested(item, inner, inner + len(key))}," for key, item in zip(keys, items, strict=True)
    )
    return "\n".join([start, *lines, " " * indent + end])


def _wrapped(values: list, key: str) -> str:
    if len(text := _literal(values)) <= _WIDTH - len(f"{key} = "):
        return text
    lines = [""]
    for item in map(_literal, values):
        if lines[-1] and len(lines[-1]) + len(item) > _WIDTH - 8:
            lines.append("")
        lines[-1] += f" {item},"
    return "[\n{}\n]".format("\n".join(f"   {line}" for line in lines))
