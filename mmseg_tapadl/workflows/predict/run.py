"""Segmenting each input, and writing its masks and overlays."""

import io
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from mmseg_tapadl.corruptions import corrupt
from mmseg_tapadl.datasets.images import read_photo
from mmseg_tapadl.datasets.labels import stored_values
from mmseg_tapadl.datasets.video import Video, VideoWriter, is_video, thin_images
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import WriteError, atomic_write
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.mask_index import INDEX, MaskIndex, Stamp
from mmseg_tapadl.inference.prediction import Segmented
from mmseg_tapadl.outputs import OutputFolder, file_checksum
from mmseg_tapadl.workflows.predict.inputs import KINDS, SUBFOLDERS, find_inputs
from mmseg_tapadl.workflows.predict.names import Input, name_inputs, name_of, outputs_of

_WORK_PER_PUBLISH = 30  # publishing rewrites the folder's lists, so it waits for this many times its own duration
_FAULTS_REPEATED = 5


def predict(
    model: Predictor,
    source: Path,
    out: Path,
    corruption: Mapping[str, Any] | None = None,
    confidence: bool = False,
    overwrite: bool = False,
    every: int = 1,
) -> tuple[int, int]:
    """Segment an image, a video or a folder of them. Returns how many files were segmented, and how many skipped.

    Outputs appear as they are finished, and a later call skips those. A bad input does not stop the others: all are
    named in one error at the end. `corruption` holds keywords of `corrupt`. With `every`, only every such frame of
    a video is segmented, and every such image.
    """
    if confidence and not model.has_confidence:
        raise InputError(f"{model.name} gives no probabilities. Drop --confidence.")
    files, folder = find_inputs(source, out), _output_folder(model, out, corruption, confidence, overwrite, every)
    chosen = set(thin_images(sorted(files), every))
    segmented, faults = 0, []
    with folder.exclusive(), closing(_Writer(model, folder, corruption, confidence, overwrite, every)) as writer:
        inputs = [each for each in name_inputs(files, writer.index) if each.file in chosen]
        for each in tqdm(inputs, desc="predict", unit="file", mininterval=2, disable=len(inputs) == 1):
            try:
                segmented += writer.add(each)
            except InputError as error:
                if isinstance(error, WriteError) or len(inputs) == 1:
                    raise
                faults.append(str(error))
                tqdm.write(f"Left out: {error}", file=sys.stderr)
    if faults:
        summary = (
            f"{len(faults)} of {len(inputs)} files were left out, and the outputs of the others are in {out}. "
            "The same command continues from there."
        )
        raise InputError("\n".join([summary, *faults[:_FAULTS_REPEATED]]))
    return segmented, len(inputs) - segmented


def _output_folder(
    model: Predictor, out: Path, corruption: Mapping[str, Any] | None, confidence: bool, overwrite: bool, every: int
) -> OutputFolder:
    """Masks do not depend on the temperature, so a calibrated model continues its folder."""
    work = {"--tta": model.tta, "--amp": model.amp, "--every": every, **model.identity()}
    work["the classes or their colours"] = model.classes, model.palette
    if model.bit_depth:
        work["--bit-depth"] = model.bit_depth
    if confidence:
        work["the temperature of its confidence maps"] = model.temperature
    if corruption:
        work[f"the seed or channel order of {_subfolder(corruption)}"] = corruption
    settings = {key: getattr(model, key) for key in ("pipeline", "amp", "compiled", "classes", "palette")}
    as_format_1 = ([each.describe(), settings] for each in (model, model.using(fits={})))
    folder = OutputFolder(out, "predict", work, overwrite=overwrite, as_format_1=as_format_1)
    folder.check([INDEX])
    present = [name for name in SUBFOLDERS if (out / name).exists()]
    if present and not folder.continues and not (out / INDEX).exists():
        raise InputError(f"{out / present[0]} was not written by `mmseg-tapadl predict`. Choose another --out.")
    return folder


def _subfolder(corruption: Mapping[str, Any]) -> str:
    return "{corruption}_{severity}/".format(**corruption)


class _Writer:
    """Writes the outputs that a folder lacks, and publishes them with the index from time to time."""

    def __init__(
        self,
        model: Predictor,
        folder: OutputFolder,
        corruption: Mapping[str, Any] | None,
        confidence: bool,
        overwrite: bool,
        every: int,
    ) -> None:
        self.model, self.folder, self.corruption, self.overwrite = model, folder, corruption, overwrite
        self.every = every
        self.roots = ["", _subfolder(corruption)] if corruption else [""]  # each gets all `kinds`
        self.kinds = KINDS if confidence else KINDS[:2]
        indexed = folder.continues and (folder.path / INDEX).exists()
        self.index = MaskIndex.read(folder.path) if indexed else MaskIndex(model.classes, model.palette)
        self.index.model = model.record_data()
        self._due: set[str] = set()  # the outputs to write for the present input
        self._checksum: str | None = None  # of that input
        self._changed: set[str] = set()  # the names whose earlier outputs go at the next `_publish`
        self._staged, self._next_publish = False, 0.0

    def add(self, each: Input) -> bool:
        """Segment an input, unless all its outputs are there. Returns whether it was."""
        try:
            self._checksum = file_checksum(each.file.resolve())
        except OSError as error:
            raise InputError(f"{each.file} cannot be read ({error.strerror}). Check its permissions.") from None
        if self._checksum is None:
            raise InputError(f"{each.file} is a broken link, or no regular file. Restore it, or remove it.")
        if self._has_changed(each) and not self.overwrite:
            raise InputError(
                f"{each.file} has changed since its outputs in {self.folder.path} were written. "
                "Choose another --out, or add --overwrite to replace them."
            )
        video = Video(each.file) if is_video(each.file) else None
        outputs = outputs_of(each.name, each.file, self.kinds, range(0, video.count if video else 0, self.every))
        self._due = {root + output for output in outputs for root in self.roots}
        if each.name in self.index.sources and not self.overwrite:
            self._due = {output for output in self._due if not (self.folder.path / output).is_file()}
        if not self._due:
            return False
        self.folder.check(self._due)
        if video:
            self._video(each, video)
        else:
            self._image(each)
        self._publish_if_due()
        return True

    def close(self) -> None:
        if self._staged:
            self._publish()

    def _has_changed(self, each: Input) -> bool:
        return self.index.checksums.get(each.name, self._checksum) != self._checksum

    def _image(self, each: Input) -> None:
        image = read_photo(each.file, self.model.bit_depth)[..., ::-1]
        for root, overlay in zip(self.roots, self._frame(each, image, each.name), strict=True):
            self._save(Image.fromarray(overlay), f"{root}overlays/{each.name}.jpg", "JPEG", quality=92)

    def _video(self, each: Input, video: Video) -> None:
        with ExitStack() as stack:
            writers = {}
            for root in self.roots:
                if (output := f"{root}overlays/{each.name}.mp4") in self._due:
                    partial = stack.enter_context(atomic_write(self.folder.staging / output))
                    writers[root] = stack.enter_context(closing(VideoWriter(partial, video.rate)))
            for frame in tqdm(video.frames(), "video", video.count, unit="frame", mininterval=2, leave=False):
                if frame.number % self.every:
                    continue
                overlays = self._frame(each, frame.pixels(), f"{each.name}/{frame.number:06}")
                for root, writer in writers.items():
                    writer.write(overlays[self.roots.index(root)], frame)
                self._publish_if_due()
        self._staged = True

    def _frame(self, each: Input, image: np.ndarray, stem: str) -> list[np.ndarray]:
        """Save an RGB image's mask under each root, and return an overlay for each. The second shows both."""
        versions = [image]
        if self.corruption:
            versions.append(corrupt(image[..., ::-1], each.file, **self.corruption)[..., ::-1])
        results = [self._segment(each, *pair, stem) for pair in zip(versions, self.roots, strict=True)]
        self._enter(each)
        checksum, seen = None, []
        if not is_video(each.file):
            checksum = self._checksum
            seen = sorted(self.model.seen([str(each.file)]).keys() - {"calibration"})  # which changes no mask
        for root, result in zip(self.roots, results, strict=True):
            mask = Image.fromarray(result.mask)
            mask.putpalette(np.array(result.palette, np.uint8).tobytes())  # so that a viewer shows the classes' colours
            stamp = Stamp(self.model.classes, checksum, corrupted=bool(root), tta=self.model.tta, seen=seen)
            self._save(mask, f"{root}masks/{stem}.png", "PNG", bits=8, pnginfo=stamp.as_png_text())
            if "confidence" in self.kinds and result.confidence is not None:
                grey = Image.fromarray((255 * result.confidence).round().astype(np.uint8))
                self._save(grey, f"{root}confidence/{stem}.png", "PNG")
        overlays = [result.overlay() for result in results]
        return [overlays[0], np.hstack(overlays)] if self.corruption else overlays

    def _segment(self, each: Input, image: np.ndarray, root: str, stem: str) -> Segmented:
        """Where only the overlay is due, as in a video that was interrupted, the stored mask serves."""
        image, stored = np.ascontiguousarray(image), self.folder.path / f"{root}masks/{stem}.png"
        finished = self._due.isdisjoint(f"{root}{kind}/{stem}.png" for kind in self.kinds) and stored.is_file()
        if finished and (mask := stored_values(stored)).shape == image.shape[:2]:
            return Segmented(image, mask.astype(np.uint8), None, self.model.palette)
        return self.model.predict(image, str(each.file))

    def _enter(self, each: Input) -> None:
        """Put an input into the index, just before its first output is written."""
        if self._has_changed(each):
            self._changed.add(each.name)
        index, self._staged = self.index, True
        index.sources[each.name], index.places[each.name] = each.source, each.place
        index.checksums[each.name] = self._checksum

    def _save(self, image: Image.Image, output: str, kind: str, **settings: Any) -> None:
        if output in self._due:
            image.save(content := io.BytesIO(), kind, **settings)  # on a full disk, Pillow would cut a JPEG silently
            with atomic_write(self.folder.staging / output) as partial:
                partial.write_bytes(content.getbuffer())

    def _publish_if_due(self) -> None:
        if time.monotonic() >= self._next_publish:
            self._publish()

    def _publish(self) -> None:
        start = time.monotonic()
        self.index.write(self.folder.staging)
        self.folder.publish((lambda file: name_of(file, self.index) in self._changed) if self._changed else None, False)
        self._changed.clear()
        self._staged, self._next_publish = False, time.monotonic() + _WORK_PER_PUBLISH * (time.monotonic() - start)
