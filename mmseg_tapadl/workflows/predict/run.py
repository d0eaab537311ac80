"""Segmenting each input, and writing its masks and overlays."""

import io
import sys
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from mmseg_tapadl.corruptions import corrupt
from mmseg_tapadl.datasets.images import photo_size, read_photo
from mmseg_tapadl.datasets.labels import stored_values
from mmseg_tapadl.datasets.video import Video, VideoWriter
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.outputs import OutputFolder
from mmseg_tapadl.workflows.predict.index import Index, index_text, outputs_of, read_index
from mmseg_tapadl.workflows.predict.inputs import INDEX, KINDS, SUBFOLDERS, find_inputs, is_video


def predict(
    model: Predictor, source: Path, out: Path, recipe: Mapping[str, Any] | None = None, confidence: bool = False
) -> int:
    """Segment a photo, a video or a folder of them, and return their number. `recipe` holds keywords of `corrupt`."""
    if confidence and not model.has_confidence:
        raise InputError(f"{model.name} gives no probabilities. Drop --confidence.")
    index, files = read_index(out), find_inputs(source, out)
    videos = {file: Video(file) for file in files if is_video(file)}
    for file in files.keys() - videos:
        photo_size(file)  # refuses an unreadable or oversized photo before any work is done

    folder = _output_folder(model, out, index)
    if index.sources and not folder.continues:
        print(f"{out} holds the outputs of another model or other settings. These will replace them.", file=sys.stderr)
        index = Index()
    planned, changed = index.add(files)
    roots = ["", "{corruption}_{severity}/".format(**recipe)] if recipe else [""]
    kinds = KINDS if confidence else KINDS[:2]
    frames = {file: video.count for file, video in videos.items()}
    due = [each for name, file in planned.items() for each in outputs_of(name, file, kinds, frames.get(file, 0))]
    folder.check([INDEX, *(root + each for root in roots for each in due)])

    with folder.exclusive() as staging:
        writer = _Writer(model, [staging / root for root in roots], recipe, confidence)
        for name, file in tqdm(planned.items(), desc="predict", unit="file", mininterval=2, disable=len(planned) == 1):
            if file in videos:
                writer.video(videos[file], name)
            else:
                writer.photo(file, name)
        with atomic_write(staging / INDEX) as partial:
            partial.write_text(index_text(index, model.classes, model.palette))
        folder.publish(lambda file: index.belongs(file, changed))
    return len(planned)


def _output_folder(model: Predictor, out: Path, index: Index) -> OutputFolder:
    settings = {key: getattr(model, key) for key in ("pipeline", "amp", "compiled", "classes", "palette")}
    found = (file.relative_to(out).as_posix() for name in SUBFOLDERS for file in (out / name).rglob("*"))
    inherited = [INDEX, *(file for file in found if index.belongs(file, index.sources))]
    folder = OutputFolder(out, "predict", dict(model=[model.describe(), settings]), inherited)
    if index.sources and not index.checksums:
        folder.continues = _may_have_made(model, out, index)
    return folder


def _may_have_made(model: Predictor, out: Path, index: Index) -> bool:
    """Format 1 does not say whose masks it holds, so a few of its photos are segmented again, if any are left."""
    stored = {Path(source): out / f"masks/{name}.png" for name, source in index.sources.items()}
    photos = [photo for photo, mask in stored.items() if photo.is_file() and mask.is_file()][:3]
    pairs = ((stored_values(stored[photo]), model.segment(photo)) for photo in photos)
    return not photos or any(old.shape == new.shape and (old == new).mean() > 0.999 for old, new in pairs)


@dataclass
class _Writer:
    model: Predictor
    roots: list[Path]  # each gets `masks/` and `overlays/`: one for clean inputs, and one for any corrupted copies
    recipe: Mapping[str, Any] | None
    confidence: bool

    def photo(self, file: Path, name: str) -> None:
        photo = read_photo(file, self.model.bit_depth)[..., ::-1]
        for root, overlay in zip(self.roots, self._frame(photo, file, name), strict=True):
            _save(Image.fromarray(overlay), root / f"overlays/{name}.jpg", "JPEG", quality=92)

    def video(self, video: Video, name: str) -> None:
        with ExitStack() as stack:
            writers = []
            for root in self.roots:
                partial = stack.enter_context(atomic_write(root / f"overlays/{name}.mp4"))
                writers.append(stack.enter_context(closing(VideoWriter(partial, video.rate))))
            frames = tqdm(video.frames(), desc="video", total=video.count, unit="frame", mininterval=2, leave=False)
            for number, frame in enumerate(frames):
                overlays = self._frame(frame.pixels(), video.path, f"{name}/{number:06}")
                for writer, overlay in zip(writers, overlays, strict=True):
                    writer.write(overlay, frame)

    def _frame(self, photo: np.ndarray, file: Path, name: str) -> list[np.ndarray]:
        """Save an RGB photo's mask under each root, and return an overlay for each. The second shows both."""
        versions = [photo, corrupt(photo[..., ::-1], file, **self.recipe)[..., ::-1]] if self.recipe else [photo]
        overlays = []
        for root, version in zip(self.roots, versions, strict=True):
            found = self.model.predict(np.ascontiguousarray(version), str(file))
            mask = Image.fromarray(found.mask)
            mask.putpalette(np.array(found.palette, np.uint8).tobytes())  # so that a viewer shows the classes' colours
            _save(mask, root / f"masks/{name}.png", "PNG", bits=8)
            if self.confidence and found.confidence is not None:
                grey = Image.fromarray((255 * found.confidence).round().astype(np.uint8))
                _save(grey, root / f"confidence/{name}.png", "PNG")
            overlays.append(found.overlay())
        return [overlays[0], np.hstack(overlays)] if self.recipe else overlays


def _save(image: Image.Image, path: Path, kind: str, **settings: Any) -> None:
    image.save(content := io.BytesIO(), kind, **settings)  # on a full disk, Pillow would cut a JPEG without a word
    with atomic_write(path) as partial:
        partial.write_bytes(content.getbuffer())
