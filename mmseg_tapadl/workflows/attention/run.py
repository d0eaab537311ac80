"""Analysing several models on the same photos."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from mmseg_tapadl.analysis.attention.findings import Findings
from mmseg_tapadl.corruptions import PROTOCOLS, corrupt
from mmseg_tapadl.workflows.attention import photos as sources
from mmseg_tapadl.workflows.attention.subject import Change, Subject

_MASK_WIDTH = 512


def analyse(subject: Subject, photos: Sequence[sources.Photo], change: Change) -> Findings:
    findings = None
    for photo in tqdm(photos, subject.name, unit="photo", leave=False, disable=None):
        probe, pixels = subject.probe(photo, change, picture=findings is None)
        findings = findings or Findings(subject.name, probe, pixels, subject.pictured)
        findings.add(probe)
    assert findings is not None
    return findings


def predicted_masks(
    subjects: Sequence[Subject], photo: sources.Photo, severity: int, seed: int, acdc: str | Path | None
) -> dict[str, list[np.ndarray]]:
    """Under each of the paper's corruptions and ACDC's conditions, the photo and each model's mask, as small RGB."""
    clean = photo.read()

    def row(pixels: np.ndarray) -> list[np.ndarray]:
        scale = min(1, _MASK_WIDTH / pixels.shape[1])
        pictures = [(pixels[..., ::-1], cv2.INTER_AREA)]
        pictures += [(subject.mask(pixels, photo.name), cv2.INTER_NEAREST) for subject in subjects]
        return [cv2.resize(picture, None, fx=scale, fy=scale, interpolation=mode) for picture, mode in pictures]

    conditions = sources.of_conditions(acdc) if acdc else {}
    rows = {"clean": row(clean)}
    rows |= {name: row(corrupt(clean, photo.name, name, severity, seed)) for name in PROTOCOLS["paper"]}
    return rows | {name: row(each.read()) for name, each in conditions.items()}
