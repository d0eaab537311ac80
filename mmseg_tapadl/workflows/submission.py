"""The zip files that the Cityscapes and ACDC servers take."""

import io
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from mmengine import dist
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from mmseg_tapadl.datasets.cityscapes import LABEL_IDS
from mmseg_tapadl.datasets.images import photo_size
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.inference.views import View, make_views
from mmseg_tapadl.ranks import on_every_rank, on_first_rank

# Server -> the folder within the zip, and the value that stands for each class.
FORMATS = {"cityscapes": ("", LABEL_IDS), "acdc": ("labelTrainIds/", list(range(len(LABEL_IDS))))}


def write_submission(model: Predictor, samples: Samples, path: Path, workers: int) -> None:
    """Segment every image into a zip, which appears at `path` once it has passed `check_submission`. For all ranks."""
    if not model.sees_pixels:
        raise InputError(f"{model.source} holds masks and no model. Name a checkpoint or a training folder.")
    model.check_data(samples)
    folder, values = FORMATS[samples.kind]
    names = [folder + Path(info["img_path"]).name for info in samples.infos]
    if len(set(names)) < len(names):
        raise InputError(f"Two images in {samples.root} are called {Counter(names).most_common(1)[0][0]}. Remove one.")
    sizes = {name: photo_size(info["img_path"]) for name, info in zip(names, samples.infos, strict=True)}
    rank, ranks = dist.get_dist_info()

    def segment_share() -> dict[str, bytes]:
        share, masks = range(rank, len(names), ranks), {}
        loader = DataLoader(_Views(samples), sampler=share, collate_fn=list, num_workers=workers)
        for index, views in zip(
            share, tqdm(loader, "submit", unit="image", mininterval=2, disable=rank > 0), strict=True
        ):
            mask = model.run(views)[0].mask.cpu().numpy()
            masks[names[index]] = cv2.imencode(".png", np.array(values, np.uint8)[mask])[1].tobytes()
        return masks

    def write(shares: Sequence[dict[str, bytes]]) -> None:
        with atomic_write(path) as partial:
            with zipfile.ZipFile(partial, "w") as archive:
                for index, name in enumerate(names):
                    archive.writestr(name, shares[index % ranks][name])
            check_submission(partial, samples.kind, sizes)

    on_first_rank(write, on_every_rank(segment_share))


def check_submission(path: Path, server: str, sizes: Mapping[str, tuple[int, int]]) -> None:
    """Read a zip back. It must hold just these names, each a one-channel PNG of its (width, height) with valid ids."""
    with zipfile.ZipFile(path) as archive:
        if sorted(archive.namelist()) != sorted(sizes):
            raise InputError(f"The zip's {len(archive.namelist())} names are not those of the {len(sizes)} images.")
        for name, size in sizes.items():
            image = Image.open(io.BytesIO(archive.read(name)))
            if image.mode != "L" or image.size != size:
                raise InputError(f"The mask {name} is not one channel of {size[0]} × {size[1]}. Check the pipeline.")
            if unknown := set(np.flatnonzero(image.histogram()).tolist()) - set(FORMATS[server][1]):
                raise InputError(
                    f"The mask {name} holds {min(unknown)}, which the server does not take. Check the model."
                )


class _Views(Dataset):
    def __init__(self, samples: Samples) -> None:
        self.samples = samples

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> list[View]:
        return make_views(self.samples.finish, self.samples.photo(index))[0]
