"""Every byte of every corruption is that of `imagecorruptions`."""

import imagecorruptions
import numpy as np
import pytest

from mmseg_tapadl.corruptions import CORRUPTIONS, corrupt, fast, filters
from mmseg_tapadl.corruptions.apply import SEVERITIES, image_seed


def image(height, width):
    """Noise beside flat patches, on which a sum's last bit decides the byte. They include black, white and grey."""
    rng = np.random.default_rng(height)
    colours = np.concatenate([[[0] * 3, [255] * 3, [77] * 3], rng.integers(0, 256, (5, 3))])
    pixels = colours[np.arange(width) * 8 // width][None].repeat(height, 0)
    pixels[: height // 3] = rng.integers(0, 256, (height // 3, width, 3))
    return pixels.astype(np.uint8)


def by_library(pixels, corruption, severity):
    np.random.seed(seed := image_seed(0, "a.png", corruption, severity))
    own_seed = dict(seed=seed) if corruption in ("impulse_noise", "glass_blur") else {}
    return imagecorruptions.corrupt(pixels, severity, corruption, **own_seed)


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_every_severity_on_even_odd_and_smallest_sizes(corruption, monkeypatch):
    monkeypatch.setattr(filters, "_STRIP_VALUES", 2000)  # so that small images have several strips
    for pixels in image(32, 32), image(131, 45), image(37, 211), np.zeros((33, 32, 3), np.uint8):
        for severity in SEVERITIES:
            assert np.array_equal(
                corrupt(pixels, "a.png", corruption, severity), by_library(pixels, corruption, severity)
            )


def test_an_images_sets_share_work_until_its_pixels_change(monkeypatch):
    conversions, convert = [], fast.rgb2hsv
    monkeypatch.setattr(fast, "rgb2hsv", lambda colours: conversions.append(1) or convert(colours))
    pixels = image(40, 41)
    for count in 1, 2:
        for corruption in "brightness", "contrast", "saturate":
            for severity in SEVERITIES:
                result = corrupt(pixels, "a.png", corruption, severity)
                assert np.array_equal(result, by_library(pixels, corruption, severity))
                result[:] = 0
        assert len(conversions) == count
        pixels[-1, -1] += 100


def test_the_library_filters_where_scipy_rounds_otherwise(monkeypatch):
    blur = filters.ndimage.gaussian_filter
    with monkeypatch.context() as patch:
        patch.setattr(filters.ndimage, "gaussian_filter", lambda *args, **kw: np.nextafter(blur(*args, **kw), 2))
        assert not filters.rounds_as_scipy.__wrapped__()
    monkeypatch.setattr(filters, "rounds_as_scipy", lambda: False)
    monkeypatch.delattr(filters, "gaussian")
    assert np.array_equal(
        corrupt(image(32, 32), "a.png", "gaussian_blur", 2), by_library(image(32, 32), "gaussian_blur", 2)
    )
