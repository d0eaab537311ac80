"""Validating on adverse and corrupted images during training."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from mmseg.registry import DATASETS
from torch.utils.data import Dataset

from mmseg_tapadl.corruptions import choose_sets, corrupt
from mmseg_tapadl.corruptions.protocols import QUICK, SHARE, assign_sets, named_sets
from mmseg_tapadl.datasets.conditions import OTHER, has_conditions
from mmseg_tapadl.datasets.configure import as_street_scenes
from mmseg_tapadl.datasets.samples import Samples, change_photo
from mmseg_tapadl.datasets.search import evenly_spaced
from mmseg_tapadl.errors import InputError, check_choice

ESTIMATE = f"{QUICK}/estimated_mIoU"


@DATASETS.register_module()
class ValidationSets(Dataset):
    """`dataset`, then ACDC's validation split if `acdc_root` is set, then `max_images` of `dataset` per corruption.

    `ExactIoUMetric` scores them apart, as `mIoU`, `acdc/mIoU` and `corrupted/mIoU`. The corrupted pixels are those of
    the benchmark with its default seed and channel order. `protocol="quick"` adds every image under a `share` of the
    72 sets of Cityscapes-C, from which `quick/estimated_mIoU` estimates the full score.
    """

    def __init__(
        self,
        dataset: dict,
        acdc_root: str | None = None,
        corruptions: Sequence[str] | str = (),
        severities: Sequence[int] | int = 3,
        max_images: int = 50,
        protocol: str | None = None,
        share: float = SHARE,
    ) -> None:
        clean = Samples(dataset)
        self.metainfo = dict(classes=clean.classes, palette=clean.palette)
        self._items = [(clean, index, "", "", 0) for index in range(len(clean))]
        if acdc_root is not None:
            acdc = Samples(as_street_scenes(dataset, "acdc", acdc_root))
            if len(acdc.classes) != len(clean.classes):
                raise InputError(
                    f"`acdc_root` needs ACDC's 19 classes, and `dataset` has {len(clean.classes)}. Drop it."
                )
            self._items += [(acdc, index, "acdc", "", 0) for index in range(len(acdc))]
        if corruptions:
            sets = named_sets(choose_sets("paper", corruptions, severities))
            self._items += [
                (clean, index, "corrupted", name, severity)
                for index in evenly_spaced(len(clean), max_images)
                for name, severity in sets.values()
            ]
        self._quick_sets: dict[int, list[str]] = defaultdict(list)  # a clean image -> the quick sets that have it
        if protocol is not None:
            check_choice("The `protocol` of ValidationSets", protocol, [QUICK])
            sets = named_sets(choose_sets("paper"))
            for name, indices in assign_sets(list(sets), len(clean), share).items():
                for index in indices:
                    self._items.append((clean, index, QUICK, *sets[name]))
                    self._quick_sets[index].append(name)

    def parts(self) -> set[tuple[str, str | None]]:
        """Each (set, condition) that the metric will see."""
        return {
            (name, None if corruption else samples.infos[index].get("condition"))
            for samples, index, name, corruption, _ in self._items
        }

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, position: int) -> dict:
        samples, index, validation_set, corruption, severity = self._items[position]
        state = samples.photo(index)
        if corruption:
            change_photo(state, partial(corrupt, name=state["img_path"], corruption=corruption, severity=severity))
            state.pop("condition", None)
        item = samples.finish(state)
        item["data_samples"].set_metainfo(dict(validation_set=validation_set, corruption=f"{corruption}/{severity}"))
        if not validation_set and self._quick_sets:
            item["data_samples"].set_metainfo(dict(quick_sets=self._quick_sets[index]))
        return item


def metric_names(parts: Collection[tuple[str, str | None]], classes: Sequence[str]) -> list[str]:
    """The keys of `ExactIoUMetric` for these (set, condition) pairs."""
    names = [f"IoU/{name}" for name in classes]
    if any(name == QUICK for name, _ in parts):
        names.append(ESTIMATE)
    for name in sorted({name for name, _ in parts} - {QUICK}):
        found = {condition or OTHER for own, condition in parts if own == name}
        conditions = sorted(found) if has_conditions(found) else []
        keys = ["mIoU", "aAcc", *(f"{condition}/{key}" for condition in conditions for key in ("mIoU", "aAcc"))]
        if conditions:
            keys += ["mean_mIoU", "worst_mIoU"]
        names += [f"{name}/{key}".lstrip("/") for key in keys]
    return names
