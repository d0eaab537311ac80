"""ACDC's four conditions, painted onto a drawn street. Photos are RGB floats from 0 to 255."""

import cv2
import numpy as np


def fog(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    thickness = rng.uniform(0.5, 0.7) * np.interp(np.linspace(0, 1, len(photo)), (0.5, 1), (1, 0.3))[:, None, None]
    return photo + thickness * (205 - photo)


def night(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    down, right = np.ogrid[0 : 1 : photo.shape[0] * 1j, 0 : 1 : photo.shape[1] * 1j]  # type: ignore[misc]
    headlights = np.exp(-((right - 0.5) ** 2 / 0.12 + (down - 0.9) ** 2 / 0.1))[..., None]
    return photo * ((0.2, 0.22, 0.3) + headlights * (0.7, 0.6, 0.35)) + rng.normal(0, 5, photo.shape)


def rain(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    streak = np.eye(3).repeat(3, 0)
    streaks = cv2.filter2D((rng.random(photo.shape[:2]) < 0.012).astype(float), -1, streak)
    return 0.75 * cv2.blur(photo, (2, 2)) + 55 * streaks[..., None]


def snow(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    flakes = cv2.GaussianBlur((rng.random(photo.shape[:2]) < 0.02).astype(float), (0, 0), 0.7)
    return photo + (0.25 + 2.5 * flakes[..., None]).clip(max=1) * (250 - photo)


CONDITIONS = dict(fog=fog, night=night, rain=rain, snow=snow)
