"""One training within a sweep, and whether what its folder holds is still what the sweep asks for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmseg_tapadl.config import blocks, load_config, total_batch
from mmseg_tapadl.datasets.describe import describe_training_data
from mmseg_tapadl.description import differences, digest, require_same
from mmseg_tapadl.engine.describe import describe_training, recorded_training
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.teaching.hook import describe_teaching

_DATA = ("photos", "labels")


@dataclass
class Training:
    """One training of a run, with its config and its folder. `stage` is empty for the one that is scored."""

    cfg: Config
    folder: Path
    stage: str = ""

    @property
    def config(self) -> Path:
        return self.folder.with_suffix(".py")

    @property
    def checkpoint(self) -> Path:
        """The file that training writes last."""
        epochs = self.cfg.train_cfg.get("max_epochs")
        template = (self.cfg.get("default_hooks", {}).get("checkpoint") or {}).get("filename_tmpl")
        template = template or ("epoch_{}.pth" if epochs else "iter_{}.pth")
        return self.folder / template.format(epochs or self.cfg.train_cfg.get("max_iters"))

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """The description of what was trained here, as it was when first asked for. Empty if nothing was saved."""
        return (recorded_training(self.folder) or {}).get("description", {})

    def write_config(self) -> None:
        text = self.cfg.pretty_text
        if not self.config.exists() or self.config.read_text("utf-8") != text:
            with atomic_write(self.config) as partial:
                partial.write_text(text, encoding="utf-8")

    def require_unchanged(self, run: Path, accept_code: bool) -> None:
        """For a training on which work in the folder `run` rests. Without a record, its config file stands in."""
        recorded, present = dict(self.recorded), describe_training(self.cfg, data=False)
        if self.config.exists() and not ("weights" in recorded and "weights" in present):
            earlier = Config.fromfile(self.config, import_custom_modules=False).to_dict()
            recorded = {
                "config": describe_training(Config(earlier), data=False)["config"],
                **recorded,
                "start": _start(earlier),
            }
            present["start"] = _start(self.cfg.to_dict())
        cure = f"Choose another --work-dir, or remove {' and '.join(map(str, dict.fromkeys([self.folder, run])))}."
        require_same(recorded, present, f"{self.folder} was trained otherwise", cure, ["code", "protocol"])
        if not accept_code:
            mark = f"{cure} --accept-changes keeps its weights, scores them again and marks the row."
            require_same(recorded, {"code": present["code"]}, f"{self.folder} was trained otherwise", mark)
        if any(differences(recorded, self._teaching("teacher"))):
            raise InputError(f"{self.folder} was taught by other weights than those of `unlabelled.teacher`. {cure}")

    def marks(self, known_data: dict[str, dict]) -> Iterator[str]:
        """How the data, and any code whose change was accepted, have changed since.

        `known_data` keeps the descriptions of the data sets, which most trainings share.
        """
        present = {"code": describe_training(self.cfg, data=False)["code"]}
        if self.recorded.keys() & _DATA:
            key = digest(self.cfg.train_dataloader.dataset)
            with suppress(InputError):  # finished weights need their training data no more
                if key not in known_data:
                    known_data[key] = describe_training_data(load_config(self.cfg, {"val_dataloader": None}))
                present |= known_data[key]
        present |= self._teaching("unlabelled")
        for difference in differences(self.recorded, present, ["photos.val", "labels.val"]):
            section, _, name = difference.key.partition(".")
            what = dict(code=f"module {name}", unlabelled="unlabelled images", photos="training images")
            yield f"Trained before the {what.get(section, f'training {section}')} changed."

    def _teaching(self, section: str) -> dict[str, Any]:
        """That section as it is now, if it was recorded. Finished weights need neither teacher nor images."""
        if section in self.recorded and self.cfg.get("unlabelled"):
            with suppress(InputError):
                return {section: describe_teaching(self.cfg, section)}
        return {}


def require_one_batch(trainings: Sequence[Training], pending: Sequence[Training] = ()) -> None:
    """Refuse total batches that differ by the number of processes alone. `pending` ones are about to train on one.

    A config that sets `total_batch` is held to that instead.
    """
    first: dict[str, tuple[Training, int, int]] = {}
    saved = [(each, each.recorded["protocol"]["total_batch"]) for each in trainings if "protocol" in each.recorded]
    for each, batch in [*saved, *((each, total_batch(each.cfg, 1)) for each in pending)]:
        if wanted := each.cfg.get("total_batch"):
            if batch != wanted and any(each is other and batch == own for other, own in saved):
                raise InputError(
                    f"{each.folder} was trained at a total batch of {batch}, and `total_batch` is {wanted}. "
                    f"Remove that folder, or give --cfg-options total_batch={batch}."
                )
            continue
        processes = batch // total_batch(each.cfg, 1)
        other, other_batch, other_processes = first.setdefault(each.stage, (each, batch, processes))
        if processes != other_processes:
            raise InputError(
                f"The total batch is {other_batch} in {other.folder}, on {other_processes} processes, but {batch} in "
                f"{each.folder}, on {processes}. Train all on as many processes, with --run-with or --print-commands, "
                "and remove the folders of the others. To compare total batches, set `total_batch` in each arm."
            )


def _start(config: Mapping[str, Any]) -> dict[str, str]:
    """The names of the files that training starts from, for when their contents are unknown."""
    return {
        f"{key}.{name}".removeprefix("."): Path(value).name
        for key, block in blocks(config)
        for name, value in block.items()
        if name in ("checkpoint", "load_from", "pretrained") and isinstance(value, str)
    }
