import numpy as np
import pytest

from mmseg_tapadl.datasets import ClassUniformCrop


def crops(label, count, **settings):
    np.random.seed(0)
    step = ClassUniformCrop(crop_size=(8, 10), **settings)
    return [step(dict(img=label[..., None], gt_seg_map=label, seg_fields=["gt_seg_map"])) for _ in range(count)]


@pytest.mark.parametrize("place", [(0, 0), (20, 33), (39, 59)])
def test_a_class_of_one_pixel_is_in_half_of_the_crops(place):
    label = np.zeros((40, 60), np.uint8)
    label[5:15], label[place] = 255, 1
    found = crops(label, 200, prob=1)
    assert all(
        each["gt_seg_map"].shape == (8, 10) and (each["img"][..., 0] == each["gt_seg_map"]).all() for each in found
    )
    assert 0.4 < np.mean([(each["gt_seg_map"] == 1).any() for each in found]) < 0.6
    assert np.mean([(each["gt_seg_map"] == 1).any() for each in crops(label, 200, prob=0)]) < 0.1


@pytest.mark.parametrize("value", [1, 255])
def test_an_image_smaller_than_the_crop_stays_whole(value):
    assert crops(np.full((5, 6), value, np.uint8), 1, prob=1)[0]["gt_seg_map"].shape == (5, 6)
