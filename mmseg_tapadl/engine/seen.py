"""The images behind a run's weights, which its checkpoints list by hash so that a score on them can be marked."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mmengine.runner import Runner

from mmseg_tapadl.checkpoints import record_of
from mmseg_tapadl.checkpoints.loading import starts_of
from mmseg_tapadl.checkpoints.record import Seen, merge_seen
from mmseg_tapadl.config import is_classification
from mmseg_tapadl.datasets.search import evenly_spaced
from mmseg_tapadl.datasets.validation import ValidationSets
from mmseg_tapadl.description import short_hashes
from mmseg_tapadl.errors import InputError

_CLASSIFIER_IMAGES = 50_000  # of a larger set, such as ImageNet, an even sample is listed


class SeenImages:
    """What a run's weights have met, in this run and in those that it started from.

    Every rank must make one, after the starting weights are loaded. They share the reading.
    """

    def __init__(self, runner: Runner) -> None:
        start, most = runner.start, _CLASSIFIER_IMAGES if is_classification(runner.cfg) else None
        earlier = [record_of(start.checkpoint, start.source)] if start.checkpoint else starts_of(runner.model)
        self.resembles = {group for record in earlier for group in record.training.get("resembles", ())}
        self._seen = merge_seen(record.seen for record in earlier)
        self._validation: dict[str, dict[str, str]] = {}  # by the set's prefix in a metric's name, then by hash
        if runner.val_loop is not None:
            for name, files in _validation_files(runner.val_dataloader.dataset, most).items():
                self._validation[name] = dict(zip(short_hashes(files, shared=True), files, strict=True))
        if not start.checkpoint:
            self._check_validation(runner)
        same_images = start.checkpoint and not any(change.key.startswith("photos") for change in start.changed)
        if not (same_images and earlier[0].version >= 3):
            labelled = short_hashes(list(_files(runner.train_dataloader.dataset, most)), shared=True)
            self._seen = merge_seen([self._seen, dict(labelled=labelled)])

    def listed(self, best_metric: str | None = None) -> Seen:
        """A checkpoint's `seen`. A best checkpoint adds the images behind the metric that chose it."""
        if best_metric is None:
            return self._seen
        chosen_by = self._validation.get(best_metric.partition("/")[0]) or self._validation.get("", {})
        return merge_seen([self._seen, dict(selection=chosen_by)])

    def _check_validation(self, runner: Runner) -> None:
        """Apply the rule of `test` to the starting weights: pseudo-labelled images are refused, and others named."""
        files = {each: file for part in self._validation.values() for each, file in part.items()}
        allowed = runner.cfg.get("allow_test_photos") or (runner.cfg.get("unlabelled") or {}).get("allow_test_photos")
        roles = dict(unlabelled="as unlabelled data", labelled="with their labels", teacher="through a teacher")
        for role, how in roles.items():
            if shared := [files[each] for each in self._seen.get(role, ()) if each in files]:
                found = (
                    f"The starting weights were trained on {len(shared)} of the validation images {how}, such as "
                    f"{min(shared)}, so the validation scores are optimistic."
                )
                if role == "unlabelled" and not allowed:
                    raise InputError(f"{found} Validate on other images, or set `allow_test_photos=True`.")
                runner.logger.warning(found)


def _validation_files(dataset: Any, most: int | None) -> dict[str, list[str]]:
    if not isinstance(dataset, ValidationSets):
        return {"": list(_files(dataset, most))}
    files = defaultdict(list)
    for samples, index, name, *_ in dataset._items:
        files[name].append(samples.infos[index]["img_path"])
    return {name: list(filter(os.path.isfile, dict.fromkeys(paths))) for name, paths in files.items()}


def _files(dataset: Any, most: int | None) -> Iterator[str]:
    """The local image files of a built data set, inside any wrappers."""
    if inner := getattr(dataset, "datasets", None) or ([dataset.dataset] if hasattr(dataset, "dataset") else []):
        for each in inner:
            yield from _files(each, most)
    elif hasattr(dataset, "get_data_info"):
        paths = (dataset.get_data_info(index).get("img_path") for index in evenly_spaced(len(dataset), most))
        yield from (str(path) for path in paths if isinstance(path, str | os.PathLike) and os.path.isfile(path))
