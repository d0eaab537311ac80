import shutil

import pytest
from mmengine.config import Config
from mmengine.registry import DATASETS

from mmseg_tapadl.datasets import ImageNetFolders, set_data_root
from mmseg_tapadl.datasets.imagenet import synsets
from mmseg_tapadl.errors import InputError
from tests.classifiers import WNIDS, class_folders, picture
from tests.layouts import save

STOCK = [
    dict(type="ImageNet", data_root="data/imagenet", split="val"),
    dict(type="ImageNet", data_root="data/imagenet", ann_file="meta/val.txt", data_prefix="val"),
    dict(type="ImageNetFolders", data_root="data/imagenet", split="val"),
]


def labels(dataset):
    return [dataset.get_data_info(index)["gt_label"] for index in range(len(dataset))]


def build(root, **datasets):
    cfg = Config({f"{name}_dataloader": dict(dataset=dict(dataset)) for name, dataset in datasets.items()})
    set_data_root(cfg, root)
    return DATASETS.build(cfg.val_dataloader.dataset)


@pytest.fixture
def flat(tmp_path):
    for name in ("a b.JPEG", "é.JPEG"):
        save(picture(0), tmp_path / "val" / name)
    (tmp_path / "meta").mkdir()
    return tmp_path


@pytest.mark.parametrize("dataset", STOCK)
def test_flat_folder_needs_its_labels(dataset, flat):
    with pytest.raises(InputError, match=r"flat folder.*meta/val\.txt"):
        build(flat, val=dataset)
    (flat / "meta/val.txt").write_bytes("\ufeffa b.JPEG 65\r\n\r\né.JPEG\t970 \r\n".encode())
    assert labels(build(flat, val=dataset)) == [65, 970]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("é.JPEG 1000", "Line 1 .* 0 to 999"),
        ("é.JPEG 1\na b.JPEG", "Line 2"),
        ("é.JPEG -1", "Line 1"),
        ("\n", "is empty"),
        ("gone.JPEG 3", "gone.JPEG is missing"),
    ],
)
def test_bad_list_is_refused(text, message, flat):
    (flat / "meta/val.txt").write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        ImageNetFolders(str(flat), "val")


@pytest.mark.parametrize("dataset", STOCK)
def test_missing_class_folder_is_refused_even_if_litter_makes_up_the_count(dataset, tmp_path):
    for wnid in (*synsets()[:7], *synsets()[8:], ".ipynb_checkpoints"):
        (tmp_path / "val" / wnid).mkdir(parents=True)
        (tmp_path / "val" / wnid / "0.JPEG").touch()
    with pytest.raises(InputError, match=f"lacks 1 of its 1000 classes: {synsets()[7]}"):
        build(tmp_path, val=dataset)
    assert labels(ImageNetFolders(str(tmp_path), "val", allow_missing=True)) == [*range(7), *range(8, 1000)]


def test_list_must_agree_with_the_folders(tmp_path):
    class_folders(tmp_path / "val", synsets()[:1], count=1)
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/val.txt").write_text(f"{synsets()[0]}/ILSVRC2012_val_00000001.JPEG 1")
    with pytest.raises(InputError, match="its folder is class 0"):
        ImageNetFolders(str(tmp_path), "val")
    (tmp_path / "meta/val.txt").write_text("ILSVRC2012_val_00000001.JPEG 0")  # from before the files were sorted
    assert labels(ImageNetFolders(str(tmp_path), "val", allow_missing=True)) == [0]


@pytest.mark.parametrize("root", ["", "imagenet", "imagenet/val"])
def test_subset_is_found_near_the_root_without_litter(root, tmp_path):
    folder = class_folders(tmp_path / "imagenet/val")
    (folder / WNIDS[0] / "._ILSVRC2012_val_00000001.JPEG").touch()
    (folder / WNIDS[1]).rename(tmp_path / "moved")
    (folder / WNIDS[1]).symlink_to(tmp_path / "moved")
    dataset = ImageNetFolders(str(tmp_path / root), "val", classes=[WNIDS[1], WNIDS[0]])
    assert labels(dataset) == [0, 0, 1, 1]
    assert WNIDS[1] in dataset.get_data_info(0)["img_path"]


def test_own_splits_must_have_the_same_folders(tmp_path):
    splits = {split: dict(type="CustomDataset", data_prefix=split) for split in ("train", "val")}
    for split in splits:
        class_folders(tmp_path / split, ["cat", "dog", "eel"], count=1)
    class_folders(tmp_path / "val", [".ipynb_checkpoints", "__MACOSX"], count=1)
    assert labels(build(tmp_path, **splits)) == [0, 1, 2]
    shutil.rmtree(tmp_path / "val/cat")
    with pytest.raises(InputError, match=r"val lacks class folders that .*train has: cat"):
        build(tmp_path, **splits)
