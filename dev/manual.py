"""MkDocs' hooks: they write the references from the code, and bring in the pages that lie outside docs/."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

import mmseg_tapadl

# isort: split
from mmengine import registry as engine_registry
from mmseg import registry as segmentation_registry

from mmseg_tapadl.config import CONFIGS

ROOT = Path(__file__).parents[1]
_OUTSIDE = ("CHANGELOG.md", "CONTRIBUTING.md")
_MARK = re.compile(r"<!-- generated: (\w+) -->")
_KINDS = dict(MODELS="Models, layers and augmentations", DATASETS="Data sets", METRICS="Metrics", HOOKS="Hooks")
_FOLDERS = ("augment", "datasets", "evaluation", "layers", "models", "pseudo_labels")  # whose types a config may name
_BUILT_LATE = dict(  # they need MMPretrain, so a function stands for each in the registry
    ResNetViT="mmseg_tapadl.models.backbones.resnet_vit.ResNetViT",
    TapAdlImageClassifier="mmseg_tapadl.models.classifier.TapAdlImageClassifier",
)


def on_files(files: Any, config: Any) -> None:
    for name in _OUTSIDE:
        files.append(File.generated(config, name, content=(ROOT / name).read_text("utf-8").replace("](docs/", "](")))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links that leave docs/ work in the repository. Here they lead to the same text in the manual."""
    configs = os.path.relpath("reference/configs.md", Path(page.file.src_uri).parent)
    markdown = re.sub(r"\]\((?:\.\./)+configs/(?:\w+/)*(\w+)\.py\)", rf"]({configs}#\1)", markdown)
    markdown = re.sub(rf"\]\(\.\./((?:\.\./)*(?:{'|'.join(_OUTSIDE)}))", r"](\1", markdown)
    writers = dict(types=_types, configs=_configs)
    return _MARK.sub(lambda found: "\n\n".join(writers[found[1]]()), markdown)


def _types() -> Iterator[str]:
    for kind, title in _KINDS.items():
        registries = (getattr(module, kind) for module in (engine_registry, segmentation_registry))
        places = {
            name: f"{member.__module__}.{name}" for each in registries for name, member in each.module_dict.items()
        }
        places |= _BUILT_LATE if kind == "MODELS" else {}
        yield f"## {title}"
        for name, place in sorted(places.items()):
            if name[0].isupper() and place.startswith(tuple(f"{mmseg_tapadl.__name__}.{each}." for each in _FOLDERS)):
                yield f"::: {place}\n    options: {{members: false}}"


def _configs() -> Iterator[str]:
    for title, sweeps in ("Shipped configs", False), ("Shipped sweeps", True):
        yield f"## {title}"
        for path in sorted(CONFIGS.rglob("*.py"), key=lambda path: path.stem):
            if "_base_" not in path.parts and ("sweeps" in path.parts) == sweeps:
                place = path.relative_to(CONFIGS).as_posix()
                yield f'#### {path.stem}\n\n```python title="configs/{place}"\n{path.read_text("utf-8")}```'
