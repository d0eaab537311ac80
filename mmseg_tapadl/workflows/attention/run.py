"""Analysing several models on the same photos."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np
from mmengine import dist
from tqdm import tqdm

from mmseg_tapadl.analysis.attention.findings import Findings, Measured, measured
from mmseg_tapadl.corruptions import PROTOCOLS, corrupt
from mmseg_tapadl.inference.pictures import colour
from mmseg_tapadl.ranks import on_every_rank
from mmseg_tapadl.workflows.attention.photos import Photo
from mmseg_tapadl.workflows.attention.subject import Change, Subject

_MASK_WIDTH = 512

Masks = tuple[list[str], dict[str, list[np.ndarray | None]]]  # the arguments of `pictures.masks`


def analyse(subject: Subject, photos: Sequence[Photo], change: Change) -> Findings | None:
    """The ranks share the photos. The first has the pictured one, and so it alone gets the findings."""
    (rank, ranks), examples = dist.get_dist_info(), []

    def measure_share() -> dict[int, Measured]:
        values, share = {}, range(rank, len(photos), ranks)
        for index in tqdm(share, subject.name, unit="photo", leave=False, disable=rank > 0 or None):
            probe, pixels = subject.probe(photos[index], change, picture=index == 0)
            values[index] = measured(probe)
            if index == 0:
                examples.append((probe, pixels))
        return values

    shares = on_every_rank(measure_share)
    values = [shares[index % ranks][index] for index in range(len(photos))]
    return Findings(subject.name, *examples[0], subject.pictured, values) if examples else None


def predicted_masks(
    subjects: Sequence[Subject], photo: Photo, severity: int, seed: int, conditions: Mapping[str, Photo]
) -> Masks:
    """Under each of the paper's corruptions and of `conditions`: the photo, any label, and each model's mask."""
    clean, labelled = photo.read(), any(each.truth for each in (photo, *conditions.values()))

    def row(pixels: np.ndarray, source: Photo) -> list[np.ndarray | None]:
        masks = [source.truth() if source.truth else None] if labelled else []
        for model in (subject.model for subject in subjects):
            masks.append(colour(model.predict(pixels[..., ::-1], source.name).mask, model.palette))
        return [_small(pixels, cv2.INTER_AREA), *(_small(mask, cv2.INTER_NEAREST) for mask in masks)]

    rows = {"clean": row(clean, photo)}
    rows |= {name: row(corrupt(clean, photo.name, name, severity, seed), photo) for name in PROTOCOLS["paper"]}
    rows |= {name: row(each.read(), each) for name, each in conditions.items()}
    return ["ground truth"] * labelled + [subject.name for subject in subjects], rows


def _small(picture: np.ndarray | None, interpolation: int) -> np.ndarray | None:
    """From BGR to RGB."""
    if picture is None:
        return None
    scale = min(1, _MASK_WIDTH / picture.shape[1])
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=interpolation)[..., ::-1]
