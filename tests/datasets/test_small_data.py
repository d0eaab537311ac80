import hashlib
import pickle

import numpy as np
import pytest
import torch
from mmpretrain import datasets

from mmseg_tapadl.cli import main
from mmseg_tapadl.datasets import OxfordPetSpecies
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import evaluate, read_result
from tests.classifiers import Reader, picture
from tests.engine.runs import scalars, train
from tests.layouts import save

TINY = [
    "model.backbone.arch.num_layers=1",
    "model.backbone.patch_size=56",
    "train_cfg.max_epochs=1",
    *(f"{split}_dataloader.num_workers=0" for split in ("train", "val", "test")),
]


def cifar(root, name, monkeypatch):
    """Four images to a file in the official format. MMPretrain is told these files' checksums."""
    kind, labels = getattr(datasets, name), [0, 1, 2, 3]
    planes = np.stack([picture(label).transpose(2, 0, 1).ravel() for label in labels])
    content = pickle.dumps({"data": planes, "labels" if name == "CIFAR10" else "fine_labels": labels}, protocol=2)
    (root / kind.base_folder).mkdir(parents=True)
    for split in ("train_list", "test_list"):
        files = [file for file, _ in getattr(kind, split)]
        monkeypatch.setattr(kind, split, [[file, hashlib.md5(content).hexdigest()] for file in files])
        for file in files:
            (root / kind.base_folder / file).write_bytes(content)
    return root / kind.base_folder


def pets(root):
    (root / "annotations").mkdir(parents=True)
    lines = ["#Image CLASS-ID SPECIES BREED ID", "Abyssinian_1 1 1 1", "beagle_1 5 2 4", "Bengal_1 6 1 2", ""]
    for split in ("trainval", "test"):
        (root / f"annotations/{split}.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    for number, line in enumerate(lines[1:-1]):
        save(picture(number), root / f"images/{line.split()[0]}.jpg")
    return root


@pytest.mark.parametrize(("name", "title"), [("cifar10", "CIFAR10"), ("cifar100", "CIFAR100"), ("pets", "Oxford Pets")])
def test_config_trains_and_scores_on_the_official_format(name, title, tmp_path, monkeypatch):
    data, work, config = tmp_path / "data", tmp_path / "work", f"vit_tapadl_{name}"
    root = pets(data) if name == "pets" else cifar(data, title, monkeypatch)  # the latter is one level too low
    assert train(config, root, work, options=TINY) == 0
    flags = ["--benchmark", "corruptions", "--corruptions", "contrast", "--severities", "1", "--cfg-options", *TINY]
    main(["test", config, str(work / "epoch_1.pth"), "--data-root", str(data), "--work-dir", str(work), *flags])
    entry = read_result(work)["corruptions"]
    assert entry["clean_top1"] == pytest.approx(scalars(work)[-1]["accuracy/top1"])
    assert entry["title"] == f"{title}, test, corrupted on the fly (common protocol)"
    assert entry["model"]["multiply_adds"] > 0
    assert not entry["dataset"]["official"]


def test_cifar_reaches_the_model_as_rgb(tmp_path, monkeypatch):
    cifar(tmp_path / "one/down", "CIFAR10", monkeypatch)
    model = Reader(10)
    evaluate("vit_tapadl_cifar10", model, tmp_path, data_root=tmp_path / "one", workers=0, quiet=True)
    assert torch.equal(model.seen[-1][1, :, 0, 0], torch.from_numpy(picture(1)[0, 0]))


def test_missing_or_damaged_cifar_is_named(tmp_path, monkeypatch):
    assert f"Looked for {tmp_path}/cifar-10-batches-py" in train("vit_tapadl_cifar10", tmp_path, tmp_path / "work")
    (cifar(tmp_path, "CIFAR10", monkeypatch) / "data_batch_3").write_bytes(b"cut")
    assert "data_batch_3 is missing or is not the official" in train("vit_tapadl_cifar10", tmp_path, tmp_path / "work")


def test_pets_are_labelled_by_species(tmp_path):
    dataset = OxfordPetSpecies(str(pets(tmp_path)), "test")
    assert [dataset.metainfo["classes"][dataset.get_cat_ids(index)[0]] for index in range(3)] == ["cat", "dog", "cat"]
    (tmp_path / "annotations/test.txt").write_text("beagle_1 5 3 4")
    with pytest.raises(InputError, match=r"Line 1 of .*test\.txt"):
        OxfordPetSpecies(str(tmp_path), "test")
    with pytest.raises(InputError, match=r"val\.txt cannot be read"):
        OxfordPetSpecies(str(tmp_path), "val")
