import shutil
from pathlib import Path

import numpy as np
import pytest
from mmengine.config import Config

from mmseg_tapadl.datasets import describe, read_photo
from mmseg_tapadl.datasets.describe import describe_training_data
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.stored import check_sources, find_stored, read_manifest, write_copy
from mmseg_tapadl.description import differences
from mmseg_tapadl.errors import InputError
from tests import layouts
from tests.datasets import own

pytestmark = pytest.mark.usefixtures("mmseg_scope")


@pytest.mark.parametrize("kind", own.KINDS)
def test_a_copy_is_the_same_data_and_an_edit_is_not(tmp_path, kind):
    recorded = describe_training_data(own.training(layouts.plain(tmp_path / "a"), kind))
    root = shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)

    def changed():
        return [found.key for found in differences(recorded, describe_training_data(own.training(root, kind)))]

    assert changed() == []
    layouts.save(np.ones(layouts.SIZE, np.uint8), root / "annotations/train/2.png")
    assert changed() == ["labels.train"]
    layouts.save(layouts.scene("another")[0], root / "images/val/0.jpg")
    assert changed() == ["photos.val", "labels.train"]


def test_class_folders_are_described_without_reading_every_photo(tmp_path, monkeypatch):
    for number in range(200):
        (tmp_path / "ab"[number // 100]).mkdir(exist_ok=True)
        (tmp_path / "ab"[number // 100] / f"{number:03}.jpg").write_bytes(b"photo")
    loader = dict(dataset=dict(type="ClassFolders", data_root=str(tmp_path)))
    cfg, read = Config(dict(default_scope="mmpretrain", train_dataloader=loader)), []
    monkeypatch.setattr(describe, "file_hash", read.append)
    recorded = describe_training_data(cfg)
    assert len(read) == 64
    (tmp_path / "a/099.jpg").rename(tmp_path / "b/099.jpg")
    assert [found.key for found in differences(recorded, describe_training_data(cfg))] == ["labels.train"]


@pytest.fixture
def earlier(tmp_path):
    """Two photos in `own`, and the `copy` that the first release made of them."""
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/stored_v1", tmp_path / "v1")


def test_the_hashes_in_stored_results_still_fit(earlier):
    samples = Samples(own.dataset(earlier / "own"))
    assert samples.photos_hash == "d0ce93ad3c7fd47dc3957367d43b29a712f5f97322603699f0415cd38a3fb40c"
    assert samples.labels_hash == "1b268c98e64508cd3d3125337dc8b1f037a9bef64345b529bf6d7a4805a5ecfc"


def test_a_copy_of_format_1_opens_and_can_be_extended(earlier, monkeypatch):
    samples, copy = Samples(own.dataset(earlier / "own")), earlier / "copy"
    check_sources(copy, read_manifest(copy), samples)
    assert [path.name for path in find_stored(copy, "contrast", 1, samples)] == ["0.png", "1.png"]
    monkeypatch.setattr("mmseg_tapadl.datasets.stored.version", lambda _: read_manifest(copy)["library"])
    assert write_copy(samples, copy, dict(contrast=[1, 2]), 0, "bgr", 0) == 2
    deeper = Samples(own.dataset(earlier / "own", bit_depth=12))
    with pytest.raises(InputError, match="`bit_depth` was unset and is now 12"):
        check_sources(copy, read_manifest(copy), deeper)


def test_other_photos_with_the_same_stems_are_refused(earlier):
    photo, copy = earlier / "own/images/val/1.jpg", earlier / "copy"
    layouts.save(read_photo(photo)[::-1], photo.with_suffix(".png"))
    photo.unlink()
    samples = Samples(own.dataset(earlier / "own"))
    with pytest.raises(InputError, match=r"the images differ \(1\."):
        check_sources(copy, read_manifest(copy), samples)
    with pytest.raises(InputError, match="was started with other images"):
        write_copy(samples, copy, dict(contrast=[1]), 0, "bgr", 0)
