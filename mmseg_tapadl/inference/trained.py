"""What a reader of a model's scores should know about its training, as plain data without paths or hashes of images."""

from typing import Any

from mmseg_tapadl.checkpoints import ModelRecord
from mmseg_tapadl.datasets.configure import leaves
from mmseg_tapadl.datasets.table import layout_of
from mmseg_tapadl.description import digest, plain, portable


def training_facts(record: ModelRecord) -> dict[str, Any]:
    """The record's part of an entry's `training`.

    `recipe` is a hash that is equal among runs that differ only in their seed. `chosen_on` names the split that chose
    a best checkpoint, where the record does not know its images.
    """
    found: dict[str, Any] = dict(record.training)
    if record.weights:
        found["weight_set"] = record.weights
    if unlabelled := record.seen.get("unlabelled"):
        found["unlabelled"] = dict(found.get("unlabelled", {}), photos=len(unlabelled))
    if run := plain(record.description):
        seed = (run["config"].get("randomness") or {}).pop("seed", None)
        for section in ("photos", "labels"):
            run.get(section, {}).pop("val", None)
        if not run.get("variables"):  # a section that format 2 lacks
            run.pop("variables", None)
        found.update(total_batch=run["protocol"]["total_batch"], seed=seed, recipe=digest([run, record.changes]))
    knows_images = record.seen.get("selection") or record.selection_sizes
    if record.best and not knows_images and (loader := record.config.get("val_dataloader")):
        first = next(leaves(loader["dataset"]))
        prefix = first.get("data_prefix") or ""
        split = first.get("split") or (prefix if isinstance(prefix, str) else prefix.get("img_path", ""))
        found["chosen_on"] = dict(layout=layout_of(first), split=split.rstrip("/").rpartition("/")[2])
    return portable(plain(found))
