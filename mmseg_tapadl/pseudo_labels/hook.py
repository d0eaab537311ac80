"""Distillation from a teacher: adding pseudo-labelled images to each training batch."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import torch
from mmengine import dist
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from PIL import Image
from torch.utils.data import Dataset
from tqdm import tqdm

from mmseg_tapadl.config import is_classification, scope_of
from mmseg_tapadl.datasets.configure import every_set, leaves
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.description import digest, require_same, short_hash, short_hashes
from mmseg_tapadl.engine.loader import SeekableLoader
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write, versioned_json, write_json
from mmseg_tapadl.pseudo_labels.adjustment import logit_adjustment
from mmseg_tapadl.pseudo_labels.crops import PseudoLabelled, UnlabelledCrops, without_colour_steps
from mmseg_tapadl.pseudo_labels.footage import Sample, find_footage, frame_path, sample_footage
from mmseg_tapadl.pseudo_labels.teacher import AVERAGE, Labeller, build_teacher, load_teacher
from mmseg_tapadl.ranks import on_every_rank, on_first_rank


@HOOKS.register_module()
class TeacherHook(Hook):
    """Adds unlabelled images to each batch, with a teacher's masks as their labels.

    A trained teacher labels each image once, into `pseudo_labels/` of the work folder. The student's own average
    changes, so it labels a crop at every step.

    Args:
        teacher: see `build_teacher`.
        photos: images, videos or folders of them. Or `split` names a split of the training set, without its labels.
        max_images: at most this many images and frames are used, evenly spaced.
        batch_size: how many are added to the labelled ones, in each process.
        augment: whether they also get the colour augmentation, which leaves little of a frame that is dark already.
            By default only the student's average needs that, to have something to teach.
        threshold: pixels of a lower probability are ignored. The default is 0, and 0.9 for the student's average.
        begin: the share of the run that passes first. The default is 0, and 0.25 for the student's average.
        allow_test_photos: keep images that are also scored, and their neighbours. Each result then says so.
    """

    priority = "LOW"  # after the weight average is made, and before each step is seeded

    def __init__(
        self,
        teacher: Any = None,
        photos: str | Sequence[str] | None = None,
        split: str | None = None,
        max_images: int = 2000,
        batch_size: int = 1,
        augment: bool | None = None,
        threshold: float | None = None,
        begin: float | None = None,
        allow_test_photos: bool = False,
    ) -> None:
        if (photos is None) == (split is None):
            raise InputError("`unlabelled` needs `photos` (images, videos or folders) or `split`, and not both.")
        self.augment = teacher == AVERAGE if augment is None else bool(augment)
        self.threshold = (0.9 if teacher == AVERAGE else 0) if threshold is None else threshold
        self.begin = (0.25 if teacher == AVERAGE else 0) if begin is None else begin
        for name, value in ("threshold", self.threshold), ("begin", self.begin):
            if not isinstance(value, int | float) or not 0 <= value < 1:
                raise InputError(f"`unlabelled.{name}` must be at least 0 and below 1, not {value!r}.")
        for name, value in ("max_images", max_images), ("batch_size", batch_size):
            if type(value) is not int or value < 1:
                raise InputError(f"`unlabelled.{name}` must be a whole number of at least 1, not {value!r}.")
        self.teacher, self.photos, self.split, self.max_images = teacher, photos, split, max_images
        self.batch_size, self.allow_test_photos = batch_size, allow_test_photos
        self._batches: Iterator[dict] | None = None
        self._seen: list[str] = []  # the hashes of the images that the run has used, before a resume too

    def files(self, cfg: Config) -> list[str]:
        if self.photos is None:
            return _files(dict(next(leaves(cfg.train_dataloader.dataset)), split=self.split))
        return find_footage(self.photos, "`unlabelled.photos`")

    def before_run(self, runner: Runner) -> None:
        if is_classification(runner.cfg):
            raise InputError("`unlabelled` is for segmentors. Remove it from this classifier's config.")
        self._files = self.files(runner.cfg)
        teacher = build_teacher(self.teacher, runner, next(runner.model.parameters()).device)
        self._labeller = Labeller(teacher, list(runner.train_dataloader.dataset.metainfo["classes"]), self.threshold)
        weights = None if self.teacher == AVERAGE else teacher.describe()["weights"]
        self._described = dict(teacher=weights, unlabelled=digest(short_hashes(self._files, shared=True)))
        runner.start.description.update(self._described)
        self._record = dict(teacher=AVERAGE, teacher_weights=weights, allow_test_photos=self.allow_test_photos)
        if self.teacher != AVERAGE:
            self._record.update(teacher=teacher.name, teacher_photos=teacher.record.learnt_from())
        if runner.start.checkpoint:
            self._check_resume(runner.start.checkpoint["meta"])
        self._prepare(runner)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if runner.iter < self.begin * runner.max_iters:
            return
        self._batches = self._batches or self._load(runner)
        batch = next(self._batches)
        if self.teacher == AVERAGE:
            self._label_crops(batch)
        for sample in batch["data_samples"]:
            sample.set_metainfo(dict(augment=self.augment))  # for `BatchAugments`
        kept = torch.stack([(sample.gt_sem_seg.data != IGNORE).float().mean() for sample in batch["data_samples"]])
        runner.message_hub.update_scalar("train/pixels_kept", kept.mean())
        for key in "inputs", "data_samples":
            data_batch[key] = [*data_batch[key], *batch[key]]

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint["meta"].setdefault("training", {})["unlabelled"] = dict(self._record, photos=self._seen)

    def after_train(self, runner: Runner) -> None:
        self._batches = None

    def _check_resume(self, meta: dict) -> None:
        if recorded := meta.get("training", {}).get("unlabelled"):
            then, now = (
                dict(photos=dict(unlabelled=each["unlabelled"]), weights=dict(teacher=each.get("teacher")))
                for each in (meta["description"], self._described)
            )
            require_same(then, now, "This run cannot be resumed", "Restore them, or start a new run with `load_from`.")
            self._seen = recorded["photos"]

    def _prepare(self, runner: Runner) -> None:
        """Before the run listens for signals, so that Ctrl-C ends this at once. A new start continues it."""
        training = next(leaves(runner.cfg.train_dataloader.dataset))
        pipeline, bit_depth = training.get("pipeline", []), training.get("bit_depth")
        if not self.augment:
            pipeline = without_colour_steps(pipeline)
        folder = Path(runner.work_dir, "pseudo_labels")
        images = on_first_rank(self._sample, runner, folder, bit_depth)
        self._seen = list(dict.fromkeys([*self._seen, *short_hashes(images, shared=True)]))
        self._items: Dataset = UnlabelledCrops(images, pipeline, bit_depth)
        if self.teacher != AVERAGE:
            adjustment = on_first_rank(logit_adjustment, self._labeller.teacher, runner.cfg.train_dataloader.dataset)
            teacher = self._labeller.teacher = self._labeller.teacher.using(logit_adjustment=adjustment)
            key = digest([teacher.identity(), adjustment, self._labeller.table.tolist(), self.threshold, bit_depth])
            masks = [folder / f"masks_{key[:16]}" / f"{short_hash(image)}.png" for image in images]
            on_every_rank(self._write_masks, runner, images, masks, bit_depth)
            self._items = PseudoLabelled(images, masks, pipeline, bit_depth)
            del self._labeller  # which frees the teacher's memory

    def _sample(self, runner: Runner, folder: Path, bit_depth: int | None) -> list[str]:
        """The image files to learn from. A run that resumes finds them listed, and decodes no video again."""
        loaders = [] if self.allow_test_photos else [runner.cfg.get(f"{name}_dataloader") for name in ("val", "test")]
        sets = {repr(dataset): dataset for loader in loaders if loader for dataset in every_set(loader["dataset"])}
        scored = list(dict.fromkeys(chain.from_iterable(map(_files, sets.values()))))
        folder /= f"frames_{digest([self._described['unlabelled'], short_hashes(scored), self.max_images])[:16]}"
        if not (listing := folder / "frames.json").exists():
            sample = sample_footage(self._files, self.max_images, scored, folder, bit_depth)
            write_json(listing, dict(version=1, sample=sample), indent=None)
        with versioned_json(listing, 1, f"Remove {folder}.") as content:
            frames, total, left_out = Sample(*content["sample"])
        if not frames:
            raise InputError(
                "All of the unlabelled images are also scored, or look like scored ones, which would flatter the "
                "score. Add other footage. If the camera is fixed, set `unlabelled.allow_test_photos=True`."
            )
        runner.logger.info(
            f"Learning from {len(frames)} unlabelled images, of {total} in the footage. "
            f"Left out {left_out} that are also scored or are neighbours of scored images."
        )
        return [self._files[n] if frame is None else str(frame_path(folder, n, frame)) for n, frame in frames]

    def _write_masks(self, runner: Runner, images: list[str], masks: list[Path], bit_depth: int | None) -> None:
        """This rank's share of those that an earlier start has not written."""
        own = list(zip(images, masks, strict=True))[runner.rank :: runner.world_size]
        for image, mask in tqdm(own, "pseudo-labelling", leave=False, mininterval=2, delay=2, disable=runner.rank > 0):
            if not mask.exists():
                labels = self._labeller.label_image(image, bit_depth)
                with atomic_write(mask) as partial:
                    Image.fromarray(labels).save(partial, "PNG")

    def _label_crops(self, batch: dict) -> None:
        for buffer in self._labeller.teacher.buffers():  # each rank has its own statistics, and the first's are saved
            dist.broadcast(buffer)
        alike = (torch.stack(list(crops)) for _, crops in groupby(batch["plain"], lambda crop: crop.shape))
        labelled = chain.from_iterable(map(self._labeller.label_crops, alike))
        for labels, sample in zip(labelled, batch["data_samples"], strict=True):
            sample.gt_sem_seg.data = labels.masked_fill(sample.gt_sem_seg.data.to(labels.device) != 0, IGNORE)

    def _load(self, runner: Runner) -> Iterator[dict]:
        settings = dict(
            dataset=self._items,
            batch_size=self.batch_size,
            num_workers=min(runner.cfg.train_dataloader.get("num_workers", 0), 2 * self.batch_size),
            sampler=dict(type="InfiniteSampler", shuffle=True),
        )
        seed = runner.seed + 1  # or these crops would be cut where the labelled ones are
        return SeekableLoader(runner.build_dataloader(settings, seed), seed).endless(runner.iter)


def describe_distillation(cfg: Config, section: str) -> str | None:
    """The section `teacher` or `unlabelled` that the hook would add to the description of this config's training."""
    hook = TeacherHook(**cfg.unlabelled)
    with scope_of(cfg):
        if section == "unlabelled":
            return digest(short_hashes(hook.files(cfg)))
        return None if hook.teacher == AVERAGE else load_teacher(hook.teacher, "cpu").describe()["weights"]


def _files(dataset: dict) -> list[str]:
    return [info["img_path"] for info in Samples(dataset, labelled=False).infos]
