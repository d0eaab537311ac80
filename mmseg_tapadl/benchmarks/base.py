"""What a benchmark provides, so that one loop can run any of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from mmengine.config import Config

from mmseg_tapadl.benchmarks.identity import is_ours, source_hash
from mmseg_tapadl.benchmarks.options import BaseOptions, option
from mmseg_tapadl.benchmarks.result import Result
from mmseg_tapadl.description import plain
from mmseg_tapadl.devices import AMP_DTYPES
from mmseg_tapadl.inference import Predictor

Record = dict[str, np.ndarray]  # a few small arrays that scoring one item gives, or those of a set, stacked
Records = Callable[[str], Record]  # reads a set's record by the set's name


class Benchmark(ABC):
    """Named sets of items, such as images, and how to load, score and summarise them.

    A subclass's constructor finds the data, refuses what it cannot use, and fills `sets` and `batch_size`. Every rank
    makes one. It is handed to the loader's workers and shared among models, so it never holds a model.
    """

    @dataclass(frozen=True)
    class Options(BaseOptions):
        data_root: Path | None = option(
            None, "the data set's folder (default: the config's, or data/<its name>)", selects=True
        )
        split: str | None = option(
            None, "use this split, such as val, in place of the config's test split", selects=True
        )
        max_images: int | None = option(None, "use only N evenly spaced images", least=1, selects=True)
        bit_depth: int | None = option(
            None, "how many bits of a 16-bit image hold data, such as 12", least=1, selects=True
        )
        tta: bool = option(False, "test-time augmentation, as set by the config's tta_pipeline")
        amp: bool = option(False, "run the model in mixed precision")
        amp_dtype: str | None = option(None, "mixed precision in float16 or bfloat16", choices=AMP_DTYPES)
        compile: bool = option(False, "run the model through torch.compile, for long jobs")
        allow_test_photos: bool = option(
            False, "allow scoring on images that were pseudo-labelled for training, and mark the result", harmless=True
        )
        show_dir: Path | None = option(None, "save pictures of image, label and prediction here", harmless=True)
        batch_size: int | None = option(
            None, "images per batch (default: chosen from their size)", least=1, harmless=True
        )
        workers: int | None = option(None, "the number of data loading processes", least=0, harmless=True)

        def __post_init__(self) -> None:
            if isinstance(self.amp, str):  # as `load` takes it
                object.__setattr__(self, "amp_dtype", self.amp)
            if self.amp_dtype:
                object.__setattr__(self, "amp", True)
            super().__post_init__()

    costly: ClassVar[bool] = False  # an item takes so long that its record is saved at once. `batch_size` is then 1
    slow_to_load: ClassVar[bool] = False  # a GPU waits for the items, so the loader gets many workers
    pooled: ClassVar[Sequence[str]] = ()  # the keys of a record that are too large to keep for each item, see `pool`

    sets: dict[str, Sequence[int]]  # name, which is also a relative path -> the indices of its items
    batch_size: int
    name = ""  # under which it was chosen
    input_shape: list[int] | None = None  # of an item as the model gets it, for counting multiply-adds
    changes_images = False  # so it cannot score finished masks
    reference_path: Path | None = None  # of another model's result that the scores are relative to
    reference: Mapping[str, Any] | None = None  # its entry, which is filled in before `summarise`
    pictures: Path | None = None  # where the files of `picture_names` go

    def __init__(self, cfg: Config, options: Options) -> None:
        self.options = options
        self.settings = options.settings()  # a subclass adds the values that it has chosen for unset options
        self._code_hash = source_hash(type(self))

    @abstractmethod
    def check_model(self, model: Predictor) -> None:
        """Refuse a model that does not fit the data."""

    @abstractmethod
    def fingerprint(self) -> dict[str, Any]:
        """The data's sections of the identity: `photos`, `labels`, `bit_depth`, and the pipeline in `config`."""

    @abstractmethod
    def load(self, name: str, index: int) -> Any:
        """One item of a set, ready for `score`. Runs in a worker."""

    @abstractmethod
    def score(self, model: Predictor, name: str, items: list) -> list[Record]:
        """A record for each item, with the same keys and shapes throughout a set. Gradients are on."""

    @abstractmethod
    def summarise(self, records: Records) -> Result:
        """The result, from each set's records in the order of its indices."""

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the scores besides the model. All ranks ask for it together, and share the hashing."""
        kind = type(self).__name__ if is_ours(type(self)) else plain(type(self))
        protocol = dict(self.settings, benchmark=kind, sets=sorted(self.sets))
        return plain(dict(self.fingerprint(), protocol=protocol, source=self._code_hash))

    def set_identity(self, name: str) -> dict[str, Any]:
        """The identity as far as it decides one set's records. A subclass sets to None what leaves them the same."""
        sections = dict(self.identity, protocol=None)
        return sections | self.identity["protocol"] | dict(sets=name, indices=self.sets[name])

    def group(self, name: str) -> str:
        """A set's group. Those of one group are loaded item by item, to share a decoding or a corruption's work."""
        return name

    def seconds(self, model: Predictor, counts: Mapping[str, int]) -> float:
        """How long scoring so many items of each set will take, or 0 where the progress bar soon tells."""
        return 0

    def pool(self, first: Record, second: Record) -> Record:
        """Join the `pooled` arrays of two items, or of two groups of them. The order must not matter."""
        return {key: first[key] + second[key] for key in first}

    def image_files(self, whole_split: bool = False) -> Sequence[str]:
        """The files of the scored images before any corruption, or of all that `max_images` chose them from."""
        return ()

    def picture_names(self, name: str) -> Sequence[str]:
        """The files that scoring this set writes for `--show-dir`."""
        return ()

    def picture_origin(self, name: str) -> Any:
        """What decides the images in those files. Runs that agree in it may share a folder."""
        return self.set_identity(name)

    def empty_result(self, title: str, task: str, partial: bool, sets: dict[str, dict], **dataset: Any) -> Result:
        """A result without headline scores. `sets` holds each set's scores, and `dataset` the facts of the data."""
        dataset.update(official=dataset["why_unofficial"] is None, fingerprint=self.identity["photos"])
        settings = {key: getattr(self.options, key) for key in ("tta", "amp", "compile")}
        settings |= dict(pipeline=self.identity["config"]["pipeline"]) | self.settings
        return Result(title, task, partial, self.settings.get("protocol"), dataset, settings, sets)
