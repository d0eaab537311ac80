import shutil

import numpy as np
import pytest
import torch
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS, DefaultScope
from PIL import Image

from mmseg_tapadl.benchmarks.classification import base, imagenet, imagenet_c, imagenet_p
from mmseg_tapadl.checkpoints import ModelRecord
from mmseg_tapadl.config import load_config
from mmseg_tapadl.corruptions import PROTOCOLS, corrupt
from mmseg_tapadl.datasets.imagenet import WordNetClasses, synsets
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import evaluate, paired_interval, published_rows, read_result
from tests.classifiers import SHARED, WNIDS, Reader, class_folders, config, picture, video
from tests.layouts import save

# Written out again here, so that a slip in either copy shows.
ALEXNET_C = dict(
    gaussian_noise=886428, shot_noise=894468, impulse_noise=922640, defocus_blur=819880, glass_blur=826268,
    motion_blur=785948, zoom_blur=798360, snow=866816, frost=826572, fog=819324, brightness=564592, contrast=853204,
    elastic_transform=646056, pixelate=717840, jpeg_compression=606500,
)  # fmt: skip
COLUMNS = [synsets().index(wnid) for wnid in WNIDS]


@pytest.fixture
def run(tmp_path):
    def run(benchmark, model=None, cfg=None, work="work", root="data", **options):
        model, cfg = model or Reader(), cfg or config()
        return evaluate(cfg, model, tmp_path / work, benchmark, data_root=tmp_path / root, quiet=True, **options)

    return run


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def test_clean_scores_restart_and_partial_marking(run, data, tmp_path):
    class_folders(data / "val", wrong=3)
    entry = run("clean")
    assert (entry["top1"], entry["headline"], entry["partial"]) == (62.5, ["top1"], False)
    assert list(entry["accuracy"].values()) == [0, 50, 100, 100]
    assert entry["title"] == "Other images in the ImageNet layout, val"
    assert not published_rows(entry)
    assert read_result(tmp_path / "work")["clean"] == entry
    other = run("clean", work="other", batch_size=3, workers=2)
    assert paired_interval(entry, other) == (0, 0, 0)

    again = Reader()
    run("clean", again, force=False)
    assert sum(map(len, again.seen)) == 1  # the check of the model's classes, and no scoring
    class_folders(data / "val")
    assert run("clean")["top1"] == 100
    assert run("clean", max_images=3)["partial"]


@pytest.mark.parametrize("name", ["imagenet", "cifar10"])
def test_accuracy_is_gathered_without_a_shared_folder(name):
    assert load_config(f"_base_/datasets/{name}").val_evaluator.collect_device == "gpu"


def test_missing_folder_never_shifts_labels(run, data):
    class_folders(data / "val")
    shutil.rmtree(data / "val" / WNIDS[0])
    with pytest.raises(InputError, match=WNIDS[0]):
        run("clean")
    entry = run("clean", Reader(1000, COLUMNS), config(None, allow_missing=True))
    assert (entry["top1"], entry["partial"]) == (100, True)

    own = config(None, type="CustomDataset", data_prefix="val")
    del own.test_dataloader.dataset["split"]
    with pytest.raises(InputError, match=r"model has 4 classes, but the data .* with 3"):
        run("clean", cfg=own)
    class_folders(data / "val", ["zebra"])
    model = Reader()
    model.dataset_meta = dict(classes=WNIDS)
    with pytest.raises(InputError, match=f"{WNIDS[1]} was class 1 in training, but is class 0"):
        run("clean", model, own)


def test_a_classifier_of_format_1_learnt_the_sorted_folders_whatever_its_names(run, data):
    class_folders(data / "val", ["cat", "dog"])
    model = Reader(2, range(2))
    model.dataset_meta, model.record = dict(classes=["dog", "cat"]), ModelRecord(version=1)

    def scored(classes):
        own = config(classes, type="CustomDataset", data_prefix="val")
        del own.test_dataloader.dataset["split"]
        return run("clean", model, own)

    with pytest.raises(InputError, match="dog was class 1 in training, but is class 0"):
        scored(["dog", "cat"])
    assert scored(["cat", "dog"])["top1"] == 100


@pytest.mark.parametrize("name", ["imagenet-a", "imagenet-r"])
def test_logits_are_masked_before_the_argmax(name, run, data):
    class_folders(data / name, SHARED, wrong=1)
    model = Reader(1000, COLUMNS)
    model.bias.data[COLUMNS[-1]] = 5000  # wins everywhere, by so much that a softmax leaves the others nothing
    entry = run(name, model, config(None, allow_missing=True))
    assert entry["top1"] == pytest.approx(500 / 6)
    assert len(entry["dataset"]["classes"]) == 200
    with pytest.raises(InputError, match="lacks 197 of its 200 classes"):
        run(name, model, config(None))
    class_folders(data / name)
    with pytest.raises(InputError, match=f"does not have: {WNIDS[-1]}"):
        run(name)


def test_alexnets_errors_give_100_whatever_extra_folders_exist(data):
    for name in (*ALEXNET_C, "spatter", "notes"):
        for level in range(1, 6):
            class_folders(data / name.partition("_")[2] / name / str(level), WNIDS[:1], count=1)
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        job = imagenet_c.ImageNetC(config(WNIDS[:1]), imagenet_c.ImageNetC.Options(data_root=data))
    assert len(job.sets) == 75
    job.resampled = lambda *_: {
        name: np.full(3, 100 - ALEXNET_C[name[:-2]] / 1e4 + 2 * (int(name[-1]) - 3)) for name in job.sets
    }
    result = job.summarise(lambda name: dict.fromkeys(("right", "top5", "confidence"), np.ones(1)))
    assert result.scores["mCE"].value == pytest.approx(100, abs=1e-9)
    assert not result.partial


def test_imagenet_c_from_files(run, data, tmp_path):
    for name, wrong in {"weather/fog/1": 2, "weather/fog/2": 6, "pixelate/1": 1, "extra/spatter/1": 8}.items():
        class_folders(data / name, wrong=wrong)
    entry = run("imagenet-c")
    assert entry["top1"] == (50 + 87.5) / 2
    assert entry["corruptions"]["fog"]["severities"] == {"1": 75, "2": 25}
    assert (entry["partial"], entry["headline"], entry["lower_is_better"]) == (True, ["top1"], [])
    extra = run("imagenet-c", corruptions=["pixelate", "spatter"], severities=[1])
    assert (extra["top1"], extra["corruptions"]["spatter"]["top1"]) == (87.5, 0)
    with pytest.raises(InputError, match="lacks snow/1"):
        run("imagenet-c", corruptions=["fog", "snow"], severities=[1])
    next((data / "pixelate/1").rglob("*2.JPEG")).unlink()
    with pytest.raises(InputError, match=r"same images, but differ in .*00000002"):
        run("imagenet-c")


def test_imagenet_c_divides_by_alexnets_error_only_over_all_five_severities(run, data):
    for level in range(1, 6):
        class_folders(data / f"fog/{level}", count=1, wrong=level - 1)
    one = run("imagenet-c", corruptions=["fog"], severities=[2])
    assert ("mCE" in one, one["corruptions"]["fog"]["CE"], one["top1"]) == (False, None, 75)
    five = run("imagenet-c", corruptions=["fog"])
    assert ("mCE" in five, five["corruptions"]["fog"]["CE"]) == (False, pytest.approx(50 / 0.819324))


def test_ranks_share_the_listing_of_imagenet_c(data, monkeypatch):
    for level in range(1, 6):
        class_folders(data / f"fog/{level}", count=1)
    listed, original = [], WordNetClasses.list
    monkeypatch.setattr(WordNetClasses, "list", lambda *args: listed.append(args[1].name) or original(*args))
    monkeypatch.setattr(imagenet, "map_over_ranks", lambda work, names: [None, work(names[1]), None, work(names[3])])
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        imagenet_c.ImageNetC(config(), imagenet_c.ImageNetC.Options(data_root=data))
    assert listed == ["1", "3", "5"]


def test_imagenet_c_file_reaches_the_model_pixel_for_pixel(run, data):
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    path = save(pixels, data / "fog/3" / WNIDS[0] / "a.JPEG")
    model = Reader()
    run("imagenet-c", model, config(allow_missing=True))
    assert np.array_equal(model.seen[-1][0].permute(1, 2, 0).flip(2), Image.open(path))


def test_official_set_gets_its_name_and_the_published_rows(run, data, monkeypatch):
    monkeypatch.setattr(base, "synsets", lambda: tuple(WNIDS))
    monkeypatch.setitem(base.COUNTS, "imagenet-c", 8)
    monkeypatch.setitem(PROTOCOLS, "imagenet-c", dict(fog=(1,)))
    class_folders(data / "fog/1")
    assert "32 × 32, not 224 × 224" in run("imagenet-c")["dataset"]["why_unofficial"]
    monkeypatch.setattr(imagenet_c, "SIZE", (32, 32))
    entry = run("imagenet-c")
    assert entry["title"] == "ImageNet-C"
    rows = {row["model"]: row["mCE"] for row in published_rows(entry)}
    assert (len(rows), rows["FAN-B + TAP + ADL"], rows["RVT-B"], rows["Swin-B"]) == (12, 43.7, 46.8, 54.4)


def test_flips_in_real_videos(run, data):
    for name in (*imagenet_p.ALEXNET, "gaussian_noise_2"):
        video(data / name / WNIDS[0] / "é a.MP4", [0, 1, 1, 1, 0])
        video(data / name / WNIDS[0] / "b.mp4", [2, 2, 3])
    model, cfg = Reader(), config(allow_missing=True)
    entry = run("imagenet-p", model, cfg)
    flips = {name: row["FP"] for name, row in entry["perturbations"].items()}
    assert flips == {name: 62.5 if "noise" in name else 50 for name in imagenet_p.ALEXNET}
    others = [0.09297, 0.05942, 0.11928, 0.04889, 0.11007, 0.13104, 0.07050, 0.23531]
    assert entry["mFR"] == pytest.approx((62.5 / 0.23653 + 62.5 / 0.30062 + sum(50 / fp for fp in others)) / 10)
    assert model.seen[-1].shape == (8, 3, 32, 32)
    two = run("imagenet-p", model, cfg, corruptions=["tilt", "shot_noise"])
    assert ("mFR" in two, two["headline"], two["mFP"]) == (False, ["mFP"], 56.25)

    broken = data / "tilt" / WNIDS[0] / "b.mp4"
    broken.write_bytes(broken.read_bytes()[:600])
    with pytest.raises(InputError, match=r"b\.mp4 .* is damaged"):
        run("imagenet-p", model, cfg)


@DATASETS.register_module()
class InMemory(BaseDataset):
    METAINFO = dict(classes=list("abcd"))  # noqa: RUF012

    def load_data_list(self):
        return [dict(img=picture(label), gt_label=label) for label in range(4)]


def test_corruptions_are_made_in_rgb_after_the_crop_and_labelled_so(run, data):
    class_folders(data / "val", count=1)
    model = Reader()
    entry = run("corruptions", model, corruptions=["frost"], severities=[2])
    clean, corrupted = (batch[0].permute(1, 2, 0).numpy() for batch in model.seen[-2:])
    assert np.array_equal(corrupted, corrupt(clean, "ILSVRC2012_val_00000001.JPEG", "frost", 2, channel_order="rgb"))
    assert (entry["clean_top1"], entry["partial"], entry["settings"]["generated"]) == (100, True, True)
    assert "on the fly" in entry["title"]
    assert "mCE" not in entry
    assert "imagenet-c" not in str(entry).lower()


def test_images_in_memory_are_corrupted_alike_in_any_batch(run):
    cfg = config()
    cfg.test_dataloader.dataset = dict(type="InMemory", pipeline=[dict(type="PackInputs")])
    models = Reader(), Reader()
    for size, model in zip((1, 4), models, strict=True):
        run("corruptions", model, cfg, work=str(size), corruptions=["shot_noise"], severities=[1], batch_size=size)
    one, four = (torch.cat(model.seen) for model in models)
    assert torch.equal(one, four)
    assert not torch.equal(one[1:5], one[5:])


@pytest.mark.parametrize(
    ("benchmark", "options", "message"),
    [
        ("clean", dict(root="nowhere"), "Looked for .*val"),
        ("imagenet-c", {}, "Looked for <corruption>"),
        ("imagenet-p", {}, "Looked for <perturbation>"),
        ("imagenet-r", dict(root="nowhere"), "is not a folder"),
        ("imagenet-c", dict(channel_order="rgb"), "does not apply"),
        ("imagenet-p", dict(corruptions=["fog"]), "unknown"),
        ("acdc", {}, "not a benchmark for classification"),
        ("clean", dict(model=Reader(10)), "model has 10 classes"),
    ],
)
def test_refusals(benchmark, options, message, run, data):
    class_folders(data / "val", count=1)
    with pytest.raises(InputError, match=message):
        run(benchmark, **options)
