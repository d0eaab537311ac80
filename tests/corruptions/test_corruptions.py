import imagecorruptions
import numpy as np
import pytest

from mmseg_tapadl.corruptions import CORRUPTIONS, PROTOCOLS, choose_sets, corrupt
from mmseg_tapadl.corruptions.apply import image_seed
from mmseg_tapadl.errors import InputError
from tests import layouts

PHOTO = layouts.scene("photo", (33, 47))[0]


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_pixels_depend_on_no_folder_and_no_random_state(name):
    photo = PHOTO.copy()
    np.random.seed(1)
    first = corrupt(photo, "here/a.png", name, 3)
    assert np.random.randint(2**30) == np.random.RandomState(1).randint(2**30)
    assert np.array_equal(first, corrupt(photo, "elsewhere/a.png", name, 3))
    assert first.shape == photo.shape and first.dtype == np.uint8
    assert np.array_equal(photo, PHOTO) and not np.array_equal(first, PHOTO)


@pytest.mark.parametrize("name", ["gaussian_noise", "impulse_noise", "glass_blur"])
def test_file_name_and_seed_change_the_draw(name):
    first = corrupt(PHOTO, "a.png", name, 3)
    assert not np.array_equal(first, corrupt(PHOTO, "b.png", name, 3))
    assert not np.array_equal(first, corrupt(PHOTO, "a.png", name, 3, seed=1))


def test_the_seed_never_changes():
    assert image_seed(0, "a.png", "fog", 1) == 0x8D2B7A0B  # printf 0/a.png/fog/1 | sha256sum
    assert image_seed(0, "e\u0301.png", "fog", 1) == image_seed(0, "\u00e9.png", "fog", 1)


@pytest.mark.parametrize("order, channels", [("bgr", [0, 1, 2]), ("rgb", [2, 1, 0])])
def test_channel_order_is_what_the_library_is_handed(order, channels):
    np.random.seed(image_seed(0, "a.png", "frost", 2))
    expected = imagecorruptions.corrupt(PHOTO[..., channels], 2, "frost")[..., channels]
    assert np.array_equal(corrupt(PHOTO, "a.png", "frost", 2, channel_order=order), expected)


def test_protocols():
    counts = {name: sum(map(len, sets.values())) for name, sets in PROTOCOLS.items()}
    assert counts == {"paper": 72, "imagenet-c": 75, "severity-5": 16}
    assert set(PROTOCOLS["imagenet-c"]) == set(imagecorruptions.get_corruption_names("common"))
    assert choose_sets("paper", ["zoom_blur", "shot_noise"]) == dict(shot_noise=(1, 2, 3), zoom_blur=(1, 2, 3, 4, 5))
    assert choose_sets("paper", ["shot_noise"], [5, 1, 5]) == dict(shot_noise=(1, 5))
    assert choose_sets("paper", "fog", 2) == dict(fog=(2,))


def test_refusals():
    with pytest.raises(InputError, match=r"'smog'.*fog"):
        choose_sets("paper", ["smog"])
    for severity in (0, 3.0, "3"):
        with pytest.raises(InputError, match=f"1 to 5, not {severity!r}"):
            choose_sets("paper", severities=[severity])
    with pytest.raises(InputError, match=r"a\.png is 47 × 31"):
        corrupt(PHOTO[:31], "a.png", "fog", 1)
