"""What the segmentation benchmarks share: loading, counting, keeping the worst images, and describing the data."""

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import cv2
import numpy as np
import torch
from mmengine.config import Config

from mmseg_tapadl.benchmarks import confidence
from mmseg_tapadl.benchmarks.base import Benchmark, Record, Records
from mmseg_tapadl.benchmarks.intervals import resampled_sums
from mmseg_tapadl.benchmarks.iou import class_iou, confusion, counts_of, defined_mean, mean_iou, percent, pixel_accuracy
from mmseg_tapadl.benchmarks.result import Result, labelled
from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.configure import dataset_to_score, leaves
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.labels import load_label
from mmseg_tapadl.datasets.samples import Samples, stem_of
from mmseg_tapadl.description import digest, file_hashes
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.pictures import save_panel, thumbnails
from mmseg_tapadl.inference.predictor import STRIDE
from mmseg_tapadl.inference.views import View, make_views

SECONDARY = ("aAcc", *confidence.METRICS)
_BATCH_PIXELS = 512 * 512  # images smaller than this share a forward pass
_SUMMED = ("confusion", "levels")
_WORST = 6  # images of lowest mIoU. Their masks are kept while a set is scored, so the model sees each image once
_WORST_KEYS = ("worst", "worst_masks")
_MASK_SIDE = 384  # such a mask is squeezed into this square, so that those of any shape stack


class Item(NamedTuple):
    """One image of a set, ready for the model."""

    index: int  # type: ignore[assignment]
    views: list[View]
    label: torch.Tensor  # (H, W) uint8
    checksum: int  # of the label
    image: np.ndarray | None  # BGR at its own size, if it is to be pictured


class Segmentation(Benchmark):
    """A benchmark on a config's test set, or on a `street_set` behind the same pipeline.

    An image's record is `counts` (3, classes), see `counts_of`, `bins` (3, BINS), see `confidence_bins`, and its
    label's `checksum`. A set as a whole has a `confusion` matrix, `levels` (see `confidence_histogram`) and the masks
    of its `worst` images.
    """

    pooled: ClassVar[Sequence[str]] = (*_SUMMED, *_WORST_KEYS)

    def __init__(self, cfg: Config, options: Benchmark.Options, street_set: str = "") -> None:
        super().__init__(cfg, options)
        dataset = dataset_to_score(cfg, options.data_root, options.split, street_set)
        if options.bit_depth:
            for leaf in leaves(dataset):
                leaf["bit_depth"] = options.bit_depth
        self.samples = Samples(dataset, options.max_images)
        first = self.samples.photo(0)
        pixels = first["img"].shape[0] * first["img"].shape[1]
        (view, *others), _ = make_views(self.samples.finish, first)
        self.input_shape = None if others else list(view.bgr.shape)
        self.batch_size = options.batch_size or max(1, min(16, _BATCH_PIXELS // max(pixels, view.bgr[0].numel())))
        self._worst_items: dict[tuple[str, int], Item] = {}  # the models of one pass mostly fail on the same images

    def photo(self, name: str, index: int) -> dict:
        """The pipeline's state with the image that the set `name` shows, as BGR in `img` and before any resize."""
        return self.samples.photo(index)

    def check_model(self, model: Predictor) -> None:
        model.check_data(self.samples)

    def fingerprint(self) -> dict[str, Any]:
        samples, (pipeline, *others) = self.samples, self.samples.pipelines
        file_hashes(samples.files(), shared=True)
        depths = [part.get("bit_depth") for part in samples.configs]
        return dict(
            photos=samples.photos_hash,
            labels=digest([samples.labels_hash, samples.classes, samples.conditions]),
            bit_depth=depths if len(set(depths)) > 1 else depths[0],
            config=dict(pipeline=pipeline, other_pipelines=[own for own in others if own != pipeline] or None),
        )

    def load(self, name: str, index: int, keep_image: bool = False) -> Item:
        state = self.photo(name, index)
        image = state["img"].astype(np.uint8) if keep_image or self.pictures else None
        views, label = make_views(self.samples.finish, state)
        if label is None:
            raise InputError("The test pipeline loads no labels. Add `LoadAnnotations` after its `Resize`.")
        return Item(index, views, label, zlib.crc32(label.contiguous().numpy().data), image)

    def score(self, model: Predictor, name: str, items: list) -> list[Record]:
        predictions = model.run([item.views for item in items])
        return [self.record(name, item, *prediction) for item, prediction in zip(items, predictions, strict=True)]

    def record(self, name: str, item: Item, mask: torch.Tensor, probability: torch.Tensor | None) -> Record:
        """One image's record, from its (H, W) `mask` and that class's probability at every `STRIDE`th pixel."""
        matrix = confusion(mask, item.label, len(self.samples.classes), self.samples.infos[item.index]["name"])
        counts, predicted, label = counts_of(matrix), mask.cpu().numpy(), item.label.numpy()
        certainty, right = np.zeros(0), np.zeros(0, bool)  # of the sampled pixels that have a label
        if probability is not None:
            sampled = label[::STRIDE, ::STRIDE]
            counted = sampled != IGNORE
            certainty, right = probability.cpu().numpy()[counted], (predicted[::STRIDE, ::STRIDE] == sampled)[counted]
        if self.pictures and item.image is not None:
            path = self.pictures / self._picture_name(name, item.index)
            save_panel(path, item.image, [label, predicted], self.samples.palette)
        return dict(
            counts=counts,
            bins=confidence.confidence_bins(certainty, right),
            levels=confidence.confidence_histogram(certainty, right),
            checksum=np.array(item.checksum),
            confusion=matrix,
            worst=np.array([[mean_iou(counts), item.index]]),
            worst_masks=cv2.resize(predicted, (_MASK_SIDE, _MASK_SIDE), interpolation=cv2.INTER_NEAREST_EXACT)[None],
        )

    def pool(self, first: Record, second: Record) -> Record:
        both = {key: np.concatenate([first[key], second[key]]) for key in _WORST_KEYS}
        lowest = np.lexsort(both["worst"].T[::-1])[:_WORST]  # NaN, of an image without labels, goes last
        return {key: rows[lowest] for key, rows in both.items()} | {key: first[key] + second[key] for key in _SUMMED}

    def image_files(self, whole_split: bool = False) -> Sequence[str]:
        return [info["img_path"] for info in (self.samples.every_info if whole_split else self.samples.infos)]

    def picture_names(self, name: str) -> Sequence[str]:
        return [self._picture_name(name, index) for index in self.sets[name]]

    def picture_origin(self, name: str) -> Any:
        own = self.set_identity(name) | dict.fromkeys(("photos", "labels", "indices", "config"))
        return [self.samples.root, self.samples.split, {key: value for key, value in own.items() if value is not None}]

    def label_counts(self) -> np.ndarray:
        """(images, classes): the labelled pixels."""
        labels = (load_label(info, len(self.samples.classes)) for info in self.samples.infos)
        return np.stack([np.bincount(label.ravel(), minlength=IGNORE)[: len(self.samples.classes)] for label in labels])

    def new_result(self, records: Records, title: str = "", pictured: Sequence[str] = ()) -> Result:
        """A result with the data's facts, each set's scores and the worst images, to which a subclass adds its own.

        `title` follows the data set's name. The worst images are chosen among the `pictured` sets, or among all.
        """
        samples, sets = self.samples, {name: self.set_scores(records(name)) for name in self.sets}
        if all(np.isnan(scores["mIoU"]) for scores in sets.values()):
            raise self.no_labels()
        result = self.empty_result(
            f"{samples.title}, {samples.split}{title}",
            "segmentation",
            len(samples) < len(samples.every_info) or samples.some_conditions,
            sets,
            name=samples.kind,
            split=samples.split,
            root=samples.root,
            images=len(samples),
            total_images=len(samples.every_info),
            left_out=samples.left_out,
            why_unofficial=samples.unofficial,
            labels=labels_summary(records(name)["counts"][:, 1] for name in self.sets),
            label_pixels=digest({name: digest(records(name)["checksum"]) for name in self.sets}),  # from any file type
            classes=samples.classes,
            palette=samples.palette,
        )
        chosen = choose_worst({name: records(name)["worst"] for name in pictured or self.sets}, self.group)
        result.details["worst"] = [
            dict(set=name, mIoU=score, **self._pictured(name, index, records(name)["worst_masks"][row]))
            for score, name, index, row in chosen
        ]
        return result

    def set_scores(self, record: Record) -> dict[str, Any]:
        """The scores of some images' stacked records."""
        counts = record["counts"].sum(0)
        return dict(
            mIoU=float(mean_iou(counts)),
            aAcc=float(pixel_accuracy(counts)),
            ECE=confidence.calibration_error(record["bins"].sum(0)),
            **confidence.ranking(record["levels"]),
            IoU=self.by_class(class_iou(counts)),
            images=len(record["counts"]),
        )

    def mean_scores(self, parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The mean of several `set_scores`, each over the parts that have it."""
        keys = ("mIoU", *SECONDARY)
        means = defined_mean(np.array([[*(part[key] for key in keys), *part["IoU"].values()] for part in parts]))
        return dict(zip(keys, means.tolist(), strict=False), IoU=self.by_class(means[len(keys) :]))

    def add_details(self, result: Result, overall: dict, records: Records, sets: list, by_image: Callable) -> None:
        """Add the `overall` scores, the confusion and reliability over these `sets`, and each image's row.

        `by_image` takes a metric of counts, such as `mean_iou`, and gives its value for each image.
        """
        matrices, bins = zip(*((own["confusion"], own["bins"].sum(0)) for own in map(records, sets)), strict=True)
        matrix, samples = np.sum(matrices, 0), self.samples
        right, in_labels, predicted = counts_of(matrix)
        columns = dict(image=[info["name"] for info in samples.infos])
        if samples.conditions:
            names = {index: name for name, indices in samples.conditions.items() for index in indices}
            columns["condition"] = [names[index] for index in range(len(samples))]
        columns.update(mIoU=by_image(mean_iou).tolist(), aAcc=by_image(pixel_accuracy).tolist())
        if "clean" in self.sets and "clean" not in sets:
            columns["clean_mIoU"] = mean_iou(records("clean")["counts"]).tolist()
        result.secondary = labelled({key: overall[key] for key in SECONDARY})
        result.details.update(
            IoU=overall["IoU"],
            precision=self.by_class(percent(right, predicted)),
            recall=self.by_class(percent(right, in_labels)),
            reliability=confidence.reliability(np.sum(bins, 0)),
            confusion=matrix.tolist(),
            photos=columns,
        )

    def among_all(self, name: str, values: np.ndarray, missing: float) -> np.ndarray:
        """A set's rows among those of all images."""
        rows = np.full((len(self.samples), *values.shape[1:]), missing, float)
        rows[list(self.sets[name])] = values
        return rows

    def resampled(self, name: str, counts: np.ndarray) -> np.ndarray:
        """The mIoU of a set's images, and then that on each resample of all images. NaN where one has none."""
        return mean_iou(resampled_sums(self.among_all(name, counts, 0)))

    def no_labels(self) -> InputError:
        return InputError(f"Every pixel of the labels in {self.samples.root} is ignored. Choose a split with labels.")

    def by_class(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self.samples.classes, values.tolist(), strict=True))

    def _pictured(self, name: str, index: int, mask: np.ndarray) -> dict[str, str]:
        item = self._worst_items.pop((name, index), None) or self.load(name, index, keep_image=True)._replace(views=[])
        self._worst_items[name, index] = item
        if len(self._worst_items) > 3 * _WORST:
            del self._worst_items[next(iter(self._worst_items))]  # the one that was used least recently
        assert item.image is not None
        pictures = thumbnails(item.image, item.label.numpy(), mask, self.samples.palette)
        return dict(image=self.samples.infos[index]["name"], **pictures)

    def _picture_name(self, name: str, index: int) -> str:
        return "{}/{}.png".format(name, stem_of(self.samples.infos[index]["name"]).removeprefix(f"{name}/"))


def cityscapes_for_acdc(cfg: Config) -> str:
    """The street set that holds a config's clean images, if not its own: one that tests on ACDC has Cityscapes."""
    return "cityscapes" if type_name(next(leaves(dataset_to_score(cfg)))) == "ACDCFolders" else ""


def labels_summary(label_counts: Iterable[np.ndarray]) -> str:
    """A result's `dataset["labels"]`: a hash of each set's (images, classes) counts of labelled pixels."""
    return hashlib.sha256(b"".join(counts.astype("<i8").tobytes() for counts in label_counts)).hexdigest()


def choose_worst(worst: Mapping[str, np.ndarray], group: Callable[[str], str]) -> Iterator[tuple[float, str, int, int]]:
    """The worst images as (score, set, index, row in the set's `worst`), each once and spread over the groups."""
    candidates = sorted(
        (score, name, int(index), row)
        for name, rows in worst.items()
        for row, (score, index) in enumerate(rows.tolist())
        if np.isfinite(score)
    )
    most = -(-_WORST // max(1, len({group(name) for _, name, _, _ in candidates})))
    groups: dict[int, str] = {}
    for score, name, index, row in candidates:
        if len(groups) < _WORST and index not in groups and list(groups.values()).count(group(name)) < most:
            groups[index] = group(name)
            yield score, name, index, row
