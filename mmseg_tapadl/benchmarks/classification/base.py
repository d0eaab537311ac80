"""What the classification benchmarks share: the pipeline, the forward pass, and describing the data."""

import hashlib
import os
import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, ClassVar

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose
from torch import Tensor

from mmseg_tapadl.benchmarks.base import Benchmark, Record, Records
from mmseg_tapadl.benchmarks.confidence import calibration_error, confidence_bins
from mmseg_tapadl.benchmarks.intervals import resampled_sums
from mmseg_tapadl.benchmarks.result import Result
from mmseg_tapadl.config import loader_of, type_name
from mmseg_tapadl.datasets.imagenet import synsets
from mmseg_tapadl.datasets.search import evenly_spaced, nfc
from mmseg_tapadl.datasets.transforms import with_checked_loading
from mmseg_tapadl.description import file_hashes
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor

SECONDARY = ("top5", "ECE")
COUNTS = {"imagenet": 50_000, "imagenet-c": 50_000, "imagenet-p": 50_000, "imagenet-a": 7_500, "imagenet-r": 30_000}
_OFFICIAL_NAME = re.compile(r"ILSVRC2012_val_\d{8}\.JPEG", re.IGNORECASE)
_HASHED_FILES = 64  # hashing every file would read the whole data set a second time
_GEOMETRY = re.compile("Resize|Crop|^Pad$")


class Classification(Benchmark):
    """A benchmark for classifiers, whose sets all have the same labels in the same order.

    An image's record is its `prediction`, that class's `confidence`, and whether it is `right` and in the `top5`.
    A subclass's constructor ends by calling `use`.
    """

    @dataclass(frozen=True)
    class Options(Benchmark.Options):
        unsupported: ClassVar[Collection[str]] = ("tta", "compile", "show_dir")

    kind: str  # the data set's name in results
    title: str
    split = "val"
    root: str
    classes: Sequence[str]  # one per output of the model, or empty if the data set does not say
    columns: Sequence[int] | None = None  # the outputs that compete, if not all
    folders: Sequence[str] = ()  # the sorted class folders, where they give the labels
    bit_depth: int | None = None
    incomplete = False

    def __init__(self, cfg: Config, options: Benchmark.Options) -> None:
        super().__init__(cfg, options)
        self.batch_size = options.batch_size or loader_of(cfg).get("batch_size", 64)

    def use(self, names: Iterable[str], labels: Sequence[int], pipeline: Sequence) -> None:
        self.labels, self.pipeline = np.asarray(labels, np.int64), pipeline
        self.steps = Compose(with_checked_loading(pipeline, None)).transforms
        self.indices = evenly_spaced(len(labels), self.options.max_images)
        self.sets = dict.fromkeys(names, self.indices)

    @abstractmethod
    def source(self, name: str, index: int) -> str | np.ndarray:
        """An item's file, or its pixels where the data set keeps them in memory."""

    def why_unofficial(self) -> str | None:
        """What tells this data from the official set of its `kind`, if anything."""
        if self.kind not in COUNTS:
            return "it is not the whole test set of ImageNet or CIFAR"
        if (count := len(self.labels)) != COUNTS[self.kind]:
            return f"it has {count} {'videos' if self.kind == 'imagenet-p' else 'images'}, not {COUNTS[self.kind]}"
        return None if tuple(self.classes) == synsets() else "the classes are not ImageNet's 1000"

    def state(self, name: str, index: int) -> dict:
        """What the pipeline starts from."""
        source = self.source(name, index)
        return dict(img_path=source, bit_depth=self.bit_depth) if isinstance(source, str) else dict(img=source.copy())

    def inputs(self, name: str, index: int) -> Tensor:
        """[frames, C, H, W], ready for the model's preprocessor. An image is one frame."""
        return self.transform(self.state(name, index), self.steps)[None]

    def transform(self, state: dict, steps: Sequence) -> Tensor:
        inputs = (Compose(steps)(state) or {}).get("inputs")
        if not isinstance(inputs, Tensor) or inputs.ndim != 3:
            raise InputError("The test pipeline must give one image. End it with `PackInputs`, without `TestTimeAug`.")
        return inputs

    def load(self, name: str, index: int) -> tuple[np.ndarray, int]:
        # As an array: a tensor would cost a file descriptor on its way between processes.
        return self.inputs(name, index).numpy(), index

    @torch.no_grad()
    def check_model(self, model: Predictor) -> None:
        first = self.inputs(next(iter(self.sets)), self.indices[0])[:1]
        self.input_shape = list(first.shape[1:])
        outputs = model.logits(first).shape[1]
        trained_on = [nfc(str(name)) for name in model.classes]
        record = getattr(model.module, "record", None)
        if record and record.version == 1 and sorted(trained_on) == list(self.folders):
            trained_on = list(self.folders)  # format 1 labelled them in this order, whatever `classes` said
        same = trained_on == list(self.classes)
        if self.labels.max() >= outputs or (not same and len(self.classes) not in (0, outputs)):
            raise InputError(
                f"The model has {outputs} classes, but the data in {self.root} is labelled with "
                f"{len(self.classes) or self.labels.max() + 1}. Restore any missing class folder, or correct the "
                "data set's `classes` in the config."
            )
        places = {} if same else {name: label for label, name in enumerate(trained_on)}
        for label, name in enumerate(self.classes):
            if places.get(name, label) != label:
                raise InputError(
                    f"{name} was class {places[name]} in training, but is class {label} in {self.root}. "
                    "Give the data the classes that the model was trained on."
                )

    @torch.no_grad()
    def logits(self, model: Predictor, name: str, items: list) -> Tensor:
        """[frames of all items, classes] on the CPU. Classes that do not compete get −inf."""
        runs = groupby((inputs for inputs, _ in items), lambda inputs: inputs.shape[1:])
        logits = torch.cat([model.logits(torch.from_numpy(np.concatenate(list(run)))).cpu() for _, run in runs])
        if logits.isnan().any() or logits.isposinf().any():
            raise InputError(
                f"The model's output on the set {name} is not finite. Check the weights. Under --amp, drop that flag "
                "or use --amp-dtype bfloat16."
            )
        if self.columns is None:
            return logits
        masked = torch.full_like(logits, -torch.inf)
        masked[:, self.columns] = logits[:, self.columns]
        return masked

    def score(self, model: Predictor, name: str, items: list) -> list[Record]:
        logits = self.logits(model, name, items)
        labels = self.labels[[index for _, index in items]]
        prediction = logits.argmax(1).numpy().astype(np.int32)
        best = logits.topk(min(5, logits.shape[1])).indices.numpy()
        columns = dict(
            prediction=prediction,
            confidence=logits.softmax(1).amax(1).numpy(),
            right=prediction == labels,
            top5=(best == labels[:, None]).any(1) | (prediction == labels),
        )
        return [{key: values[row] for key, values in columns.items()} for row in range(len(items))]

    def fingerprint(self) -> dict[str, Any]:
        """The data's identity. `photos` hashes the first set's names, sizes and labels, and some files of each set."""
        stamps = [self._stamp(next(iter(self.sets)), index) for index in self.indices]
        chosen = [self.indices[at] for at in evenly_spaced(len(self.indices), _HASHED_FILES)]
        sources = (self.source(name, index) for name in self.sets for index in chosen)
        files = list(dict.fromkeys(source for source in sources if isinstance(source, str)))
        return dict(
            photos=_hash([*stamps, *file_hashes(files, shared=True)]),
            labels=_hash(self.labels[self.indices].tolist()),
            bit_depth=self.bit_depth,
            config=dict(pipeline=self.pipeline),
        )

    def set_identity(self, name: str) -> dict[str, Any]:
        """A set's identity, with the size and time of each of its files in place of the sample of all sets' files."""
        return super().set_identity(name) | dict(photos=self.stamps(name), columns=self.columns)

    def stamps(self, name: str) -> str:
        return _hash(self._stamp(name, index, with_time=True) for index in self.indices)

    def image_files(self, whole_split: bool = False) -> Sequence[str]:
        name, indices = next(iter(self.sets)), range(len(self.labels)) if whole_split else self.indices
        return [path for index in indices if isinstance(path := self.source(name, index), str)]

    def _stamp(self, name: str, index: int, with_time: bool = False) -> tuple:
        source, label = self.source(name, index), int(self.labels[index])
        if not isinstance(source, str):
            return pixel_hash(source), label
        try:
            status = os.stat(source)
        except FileNotFoundError:
            raise InputError(f"{source} is missing. Restore it from the download.") from None
        return os.path.basename(source), label, status.st_size, with_time and status.st_mtime_ns

    def set_scores(self, record: Record) -> dict[str, Any]:
        """The scores of one set."""
        return dict(
            top1=100 * float(record["right"].mean()),
            top5=100 * float(record["top5"].mean()),
            ECE=calibration_error(confidence_bins(record["confidence"], record["right"])),
            images=len(record["right"]),
        )

    def mean_scores(self, parts: Sequence[Mapping], keys: Sequence[str] = ("top1", *SECONDARY)) -> dict[str, Any]:
        return {key: float(np.mean([part[key] for part in parts])) for key in keys}

    def new_result(self, records: Records, title: str = "") -> Result:
        """A result with the data's facts and each set's scores, to which a subclass adds its own."""
        unofficial = self.why_unofficial()
        claims_a_name = unofficial and self.kind.startswith("imagenet")
        return self.empty_result(
            (f"Other images in the {self.title} layout" if claims_a_name else self.title) + title,
            "classification",
            self.incomplete or len(self.indices) < len(self.labels),
            {name: self.set_scores(records(name)) for name in self.sets},
            name=self.kind,
            split=self.split,
            root=self.root,
            images=len(self.indices),
            total_images=len(self.labels),
            why_unofficial=unofficial,
            labels=self.identity["labels"],
            classes=[self.classes[column] for column in self.columns or range(len(self.classes))],
        )

    def resampled(self, records: Records, key: str) -> dict[str, np.ndarray]:
        """Per set, the mean of a record's `key` in percent: over all items, then over each resample of them."""
        values = np.stack([records(name)[key] for name in self.sets], axis=1)
        return dict(zip(self.sets, 100 * resampled_sums(values).T / len(values), strict=True))


def odd_name(files: Iterable[str]) -> str | None:
    """What tells these names from those of ImageNet's validation images, if anything."""
    odd = next((name for name in map(os.path.basename, files) if not _OFFICIAL_NAME.fullmatch(name)), None)
    return odd and f"{odd} is not an official name"


def pixel_hash(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.tobytes()).hexdigest()


def _hash(values: Iterable) -> str:
    return hashlib.sha256(ascii(list(values)).encode()).hexdigest()


def without_geometry(pipeline: Sequence) -> list:
    """The pipeline for files that already have their final size. Any normalising step stays."""
    return [step for step in pipeline if not _GEOMETRY.search(_name(step))]


def after_loading(pipeline: Sequence) -> int:
    """The number of steps up to the last that loads."""
    return max((count for count, step in enumerate(pipeline, 1) if _name(step).startswith("Load")), default=0)


def after_geometry(pipeline: Sequence) -> int:
    """The number of steps until the image is loaded and has its final size."""
    return max([after_loading(pipeline), *(n for n, step in enumerate(pipeline, 1) if _GEOMETRY.search(_name(step)))])


def _name(step: Any) -> str:
    return type_name(step).rpartition("/")[2]  # MMPretrain has torchvision's steps as "torchvision/Resize"
