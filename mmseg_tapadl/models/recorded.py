"""The config and the classes in a model's record: storing them, building from them, and checking against them."""

import copy
import importlib.util
import inspect
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.checkpoints import ModelRecord
from mmseg_tapadl.config import blocks, default_scope, loader_of, type_name
from mmseg_tapadl.config.keys import SETTINGS
from mmseg_tapadl.description import first_difference, plain, portable
from mmseg_tapadl.errors import InputError

_SCOPES = ("mmseg", "mmpretrain", "mmdet", "mmengine")
_REGISTRIES = ("MODELS", "TRANSFORMS", "DATASETS", "TASK_UTILS", "BATCH_AUGMENTS")
# Settings of the user's machine and accounts, which no model file keeps.
_PRIVATE = ("work_dir", "experiment_name", "resume", "custom_imports_path", "env_cfg")
_FOR_PREDICTION = ("default_scope", "model", "data_preprocessor", "tta_model", "tta_pipeline", "benchmark", "weights")
# These read files, download, or evaluate a setting as Python while they are built.
_NOT_INERT = re.compile(
    r"\.(vpd|text_encoder|hugging_?face|classifiers\.timm|selfsup|retrievers|multimodal|tokenizer|vector_quantizer)\b"
    "|torchvision|TorchVision|Albu|read_stock"
)
# A data set's settings, but for its pipeline and inner data sets. Their keys may be names of classes or conditions.
_DATA_SETTING = re.compile(r"test_dataloader\.dataset(\.dataset|\.datasets\.\d+)*\.(?!(pipeline|datasets?)\b)")
_TRAINING_PARTS = ("init_cfg", "pretrained", "checkpoint_path", "class_weight", "compile_backbone")
# What has no effect on a model's masks.
_TRAINING_ONLY = (
    *(f"*.{name}" for name in _TRAINING_PARTS),
    *(f"model.{name}" for name in ("train_cfg", "adl", "tune", "auxiliary_head", "patch_augmentation")),
    *("*.loss*", "*.sampler", "*.ignore_index", "*.topk", "*.cal_acc", "*drop*", "*.frozen_*", "*.norm_eval"),
    *("*.recompute", "*.with_cp", "*.backend", "*.requires_grad", "*.momentum", "*.inplace", "*._scope_"),
    *("model.tap.start", "model.backbone.tap.start"),
    "*.num_classes",  # which shows in the weights
    *(f"model.data_preprocessor.{name}" for name in ("size*", "seg_pad_val", "batch_augments", "to_onehot")),
)
_SCORERS_CHOICE = ("model.test_cfg", "*.threshold", "model.data_preprocessor.test_cfg", "*_preprocessor.pad_val*")
_NORMALISATION = ("mean", "std", "bgr_to_rgb", "rgb_to_bgr", "to_rgb")
_CURE = "Use the config that it was trained with, or add --accept-changes (`accept_changes=True` in Python)."


def config_to_record(whole: Mapping[str, Any]) -> dict[str, Any]:
    """A config's settings as a checkpoint keeps them: plain data, without variables, folders and logging accounts."""
    config = _with_tuples({key: value for key, value in whole.items() if key in SETTINGS})
    if config.get("visualizer"):
        config["visualizer"] = {key: value for key, value in config["visualizer"].items() if key in ("type", "name")}
    return portable({key: value for key, value in config.items() if key not in _PRIVATE})


def prediction_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the model and the test set of a recorded config, without anything that names a file."""
    settings = {key: config[key] for key in _FOR_PREDICTION if config.get(key) is not None}
    if loader := loader_of(config):
        settings["test_dataloader"] = {"dataset": loader["dataset"]}
    settings = copy.deepcopy(settings)
    for _, block in _components(settings):
        for name in (*_TRAINING_PARTS, "sampler", "data_root", "acdc_root", "backend_args", "file_client_args"):
            block.pop(name, None)
        for holder, name in ((block, "metainfo"), (block.get("metainfo"), "classes"), (block, "classes")):
            if isinstance(holder, dict) and isinstance(holder.get(name), str):  # a file of names
                del holder[name]
    for _, block in blocks(settings):  # a path below the data root stays, because the caller gives that root
        for name, value in block.items():
            if isinstance(value, str) and re.search(r"^([/\\~]|[A-Za-z]:)|://|(^|[/\\])\.{2,3}([/\\]|$)", value):
                block[name] = "(a path that only the config can give)"
    return settings


def config_of(record: ModelRecord, source: str | Path) -> Config:
    """The model and the test pipeline of a record, without anything that would import, read or download."""
    if record.version < 2 or "model" not in record.config:
        raise InputError(f"{source} does not hold its config as plain data. Name the config that it was trained with.")
    settings = prediction_settings(record.config)
    scope = settings.setdefault("default_scope", "mmseg")
    for key, block in _components(settings):
        if ":" in str(block.get("model_name", "")) or not {scope, block.get("_scope_", scope)} <= {*_SCOPES}:
            raise InputError(
                f"`{key or 'default_scope'}` in {source} names another file or module. Name its config too."
            )
        if "type" in block:
            member = registered(str(block["type"]), block.get("_scope_", scope))
            if member is None or _NOT_INERT.search(f"{plain(member)} {block['type']}"):
                raise InputError(
                    f"{source} needs {block['type']} for `{key}`, and a checkpoint is not allowed to import code. "
                    "Name the config that it was trained with, of which its training folder holds a copy. "
                    "In Python, importing a class of your own first will do."
                )
            if "download" in defaults_of(member):
                block["download"] = False
            if block["type"] == plain(member):  # as a new-style config names it
                block["type"] = member
    return Config(settings)


def require_same_model(record: ModelRecord, cfg: Config, source: str | Path) -> None:
    """Refuse a config under which the weights would compute something else than in training.

    Of another program's checkpoint, only the normalisation is compared, as its model goes by other names.
    """
    if "model" not in record.config:
        return
    recorded, present = network_settings(record.config), network_settings(cfg.to_dict())
    if not record.version:
        if not recorded["data_preprocessor"]:
            return
        recorded, present = (
            {"data_preprocessor": {key: model["data_preprocessor"].get(key) or None for key in _NORMALISATION}}
            for model in (recorded, present)
        )
    may_differ = [f"config.{key}" for key in _SCORERS_CHOICE]
    if difference := first_difference({"config": {"model": recorded}}, {"config": {"model": present}}, may_differ):
        raise InputError(f"{source} was trained with other settings: {difference}. {_CURE}")


def require_same_classes(record: ModelRecord, classes: Sequence[str], source: str | Path = "The checkpoint") -> None:
    """Refuse data whose classes are not the checkpoint's, in its order. Case and punctuation do not count."""
    trained = [_name(name) for name in record.dataset_meta.get("classes") or ()]
    for number, names in enumerate(zip(trained, map(_name, classes), strict=False)):
        moved = names[0] != names[1] and names[1] in trained  # such as "A+" and "A-"
        if moved or len({re.sub(r"[\W_]", "", name).casefold() for name in names}) > 1:
            raise InputError(
                f"{source} was trained with {names[0]!r} as class {number}, which is now {names[1]!r}. {_CURE}"
            )


def network_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a config's model that decide its masks, spelt so that two configs of one network are equal."""
    parts = prediction_settings(portable(plain({key: config.get(key) for key in ("model", "data_preprocessor")})))
    model, scope = parts["model"], default_scope(config)
    model["data_preprocessor"] = model.get("data_preprocessor") or parts.get("data_preprocessor") or {}
    for place, block in blocks(model, "model"):
        defaults = {}
        if "type" in block:
            defaults = defaults_of(registered(str(block["type"]), block.get("_scope_", scope)))
            block["type"] = type_name(block).removeprefix("TapAdl").replace("SyncBN", "BN")
        for key, value in list(block.items()):
            is_default = key in defaults and value == plain(defaults[key])
            if is_default or any(fnmatchcase(f"{place}.{key}", pattern) for pattern in _TRAINING_ONLY):
                del block[key]
    model["data_preprocessor"].pop("type", None)  # MMPretrain lets it be left out
    return model


def registered(name: str, scope: str) -> Any:
    """What `name` stands for among the classes registered by now. Unlike a registry, this imports no dotted name."""
    prefix, _, rest = name.partition(".")
    if prefix in _SCOPES and rest:
        scope, name = prefix, name if "." in rest else rest
    members = [item for registry in _registries(scope) for item in registry.module_dict.items()]
    return next((member for key, member in members if name in (key, plain(member))), None)


def defaults_of(member: Any) -> dict[str, Any]:
    """The default of each argument that a class or one of its parents takes."""
    found: dict[str, Any] = {}
    for parent in reversed(getattr(member, "__mro__", ())):
        if inspect.isfunction(init := vars(parent).get("__init__")):
            found |= {name: parameter.default for name, parameter in inspect.signature(init).parameters.items()}
    return found


@cache
def _registries(scope: str) -> list[Any]:
    if scope not in _SCOPES or importlib.util.find_spec(scope) is None:
        return []
    module = importlib.import_module(f"{scope}.registry")
    own = [getattr(module, name) for name in _REGISTRIES if hasattr(module, name)]
    for registry in own:
        registry.import_from_location()
    return [*own, *(registry.root for registry in own)]


def _components(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The `blocks` that a registry may build. In any other, `type` is only a name."""
    return ((key, block) for key, block in blocks(settings) if not _DATA_SETTING.match(key))


def _with_tuples(value: Any) -> Any:
    """As `plain`, but keeping tuples and numbers as keys, which transforms and data sets insist on."""
    if isinstance(value, Mapping):
        return {_with_tuples(key): _with_tuples(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return (tuple if isinstance(value, tuple) else list)(map(_with_tuples, value))
    value = plain(value)  # which lets a subclass, such as an enum, pass
    return next((kind(value) for kind in (bool, int, float, str) if isinstance(value, kind)), value)


def _name(name: object) -> str:
    return unicodedata.normalize("NFC", str(name))
