import numpy as np
from PIL import Image

from mmseg_tapadl.datasets import similarity
from mmseg_tapadl.datasets.similarity import (
    COPY,
    NEIGHBOUR,
    find_copies,
    nearest,
    similar_groups,
    thumbnail,
    thumbnails,
)
from tests.layouts import save
from tests.workflows.inits import view


def test_dark_images_are_similar_only_if_they_show_the_same():
    sky = np.linspace(20, 0, 48)[:, None, None]
    nights = np.array([thumbnail((view(seed) / 16 + sky).astype(np.uint8)) for seed in range(20)])
    assert len(set(similar_groups(nights))) == 20
    indices, similarities = nearest(nights, np.array([thumbnail(view(seed, 1)) for seed in range(20)]))
    assert (indices.tolist(), similarities.min() > NEIGHBOUR) == (list(range(20)), True)


def test_chains_are_joined_across_blocks(monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK", 50)
    groups = similar_groups(np.array([thumbnail(view(n % 2, n // 2)) for n in range(40)]))
    assert (len(set(groups[::2])), len(set(groups[1::2])), groups[0] != groups[1]) == (1, 1, True)


def test_blank_images_and_empty_sets_match_nothing():
    blank = thumbnail(np.full((8, 8, 3), 9, np.uint8))[None]
    assert (nearest(blank, blank)[1].tolist(), nearest(blank, thumbnails([]))[1].tolist()) == ([0], [0])


def test_a_copy_is_told_from_a_fixed_cameras_next_image(tmp_path):
    image = np.array(Image.fromarray(view(0)).resize((640, 480)))
    original = [save(image, tmp_path / "original.png")]
    others = [save(image[::2, ::-2], tmp_path / "copy.jpg")]
    image[100:103, 100:103] ^= 128
    others.append(save(image, tmp_path / "defect.png"))
    assert nearest(thumbnails(others), thumbnails(original))[1].min() > COPY
    assert find_copies(others, thumbnails(others), original, thumbnails(original)) == {0: 0}
