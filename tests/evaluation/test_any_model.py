"""Scoring what is not a config and a checkpoint: torch modules, ONNX files and folders of masks."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import mmseg_tapadl as mt
from mmseg_tapadl.benchmarks import table
from mmseg_tapadl.benchmarks.segmentation.clean import Clean
from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets.table import STREET_SETS
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation import paired_interval, read_result
from mmseg_tapadl.evaluation.report import write_report
from mmseg_tapadl.models.building import build_model
from tests import layouts, segmentors

OLD = Path(__file__).parents[1] / "fixtures" / "scored_v1"
IMAGENET = dict(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
OWN_FILE = """
import mmseg_tapadl as mt
from tests import segmentors

def bare():
    return segmentors.trained()

def build():
    return mt.Predictor(bare(), "cityscapes", 128 / 255, 64 / 255, scale=(96, 72), window=(48, 48), stride=(32, 32))
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def command(*arguments):
    main(["test", *map(str, arguments), "--workers", "0", "--work-dir", "work"])
    return list(read_result("work").values())[-1]


def test_one_model_scores_the_same_in_every_form(adverse):
    pytest.importorskip("onnxruntime")
    _, checkpoint = segmentors.files(Path())
    cfg = segmentors.config()
    cfg.model.test_cfg = dict(mode="slide", crop_size=(48, 48), stride=(32, 32))
    cfg.test_dataloader.dataset.pipeline.insert(1, dict(type="Resize", scale=(96, 72), keep_ratio=True))
    cfg.dump("sliding.py")
    Path("mine.py").write_text(OWN_FILE)
    main(["predict", "sliding.py", checkpoint, str(adverse / "rgb_anon"), "--out", "predicted"])
    main(["export", "sliding.py", checkpoint, "model.onnx"])

    data = ["--benchmark", "acdc", "--data-root", adverse]
    first = command("sliding.py", checkpoint, *data)
    assert first["mIoU"] > 50
    for source in ("mine.py:build", "predicted"):
        entry = command(source, *data)
        assert entry["confusion"] == first["confusion"] and paired_interval(entry, first) == (0, 0, 0)
    assert entry["ECE"] is entry["model"]["parameters"] is None
    assert command("model.onnx", *data)["mIoU"] == pytest.approx(first["mIoU"], abs=0.05)
    with pytest.raises(InputError, match="no gradient"):
        mt.load("model.onnx")(torch.rand(1, 3, 48, 48, requires_grad=True))
    with pytest.raises(SystemExit, match=r"returns a EncoderDecoder.*Predictor"):
        command("mine.py:bare", *data)


def test_an_export_of_format_1_scores_as_its_checkpoint_did():
    pytest.importorskip("onnxruntime")
    config, _ = segmentors.files(Path())
    layouts.cityscapes(Path("data/cityscapes"), dict(val=2))
    assert command(config, OLD / "tiny.onnx")["mIoU"] == pytest.approx(read_result(OLD)["clean"]["mIoU"], abs=0.05)
    with pytest.raises(SystemExit, match="Name its config too"):
        command(OLD / "tiny.onnx")


def torchvision_model():
    from torchvision.models.segmentation import lraspp_mobilenet_v3_large

    return lraspp_mobilenet_v3_large(weights=None, weights_backbone=None, num_classes=19), lambda output: output["out"]


def transformers_model():
    transformers = pytest.importorskip("transformers")
    sizes = dict(depths=[1] * 4, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, decoder_hidden_size=8)
    module = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19, **sizes))
    return module, lambda output: nn.functional.interpolate(output.logits, layouts.SIZE, mode="bilinear")


@torch.no_grad()
@pytest.mark.parametrize("make", [torchvision_model, transformers_model])
def test_a_module_of_another_library_is_scored_as_it_predicts(city, make):
    from torchvision.transforms.functional import normalize, to_tensor

    torch.manual_seed(0)
    module, logits_of = make()
    photos = sorted(city.glob("leftImg8bit/val/*/*"))
    inputs = torch.stack([normalize(to_tensor(Image.open(path)), **IMAGENET) for path in photos])
    torch.optim.swa_utils.update_bn([inputs], module)  # or one class would win everywhere
    model = mt.Predictor(module, classes="cityscapes", **IMAGENET)
    entry = mt.score(model, "cityscapes", data_root=city, work_dir="work", workers=0)
    labels = [layouts.scene(f"val/{p.parent.name}/{p.stem.removesuffix('_leftImg8bit')}")[1] for p in photos]
    labels, masks = layouts.TRAIN_IDS[np.stack(labels)], logits_of(module(inputs)).argmax(1).numpy()
    expected = np.histogram2d(labels.ravel(), masks.ravel(), np.arange(20) - 0.5)[0]
    assert (expected.sum(0) > 0).sum() > 1 and np.abs(entry["confusion"] - expected).sum() <= 4  # a near tie or two
    assert entry["model"]["parameters"] > 0


def test_the_documented_lines(adverse):
    shutil.copytree(adverse, "data/acdc")
    torch.save(build_model(load_config("fan_nano_tapadl_cityscapes")).state_dict(), "fan.pth")
    layouts.save(layouts.scene("street")[0], Path("street.jpg"))
    pixels = torch.rand(2, 3, 33, 47, requires_grad=True)

    model = mt.load("fan_nano_tapadl_cityscapes", "fan.pth", device="cpu")
    mask = model.segment("street.jpg")
    logits = model(pixels)
    other = mt.Predictor(nn.Conv2d(3, 19, 1), classes="cityscapes", **IMAGENET)
    entry = mt.score(other, "acdc", data_root="data/acdc", work_dir="work")

    assert (mask.shape, mask.dtype, logits.shape) == (layouts.SIZE, np.uint8, (2, 19, 33, 47))
    assert torch.autograd.grad(logits.square().sum(), pixels)[0].abs().sum() > 0
    assert read_result("work") == dict(acdc=entry) and entry["dataset"]["images"] == 7


def test_a_modules_classes_must_be_the_datas():
    root, module = layouts.plain(Path("own")), segmentors.trained(5)
    entry = mt.score(mt.Predictor(module, layouts.CLASSES, 128, 64), data_root=root, workers=0)
    assert entry["mIoU"] > 50 and tuple(entry["IoU"]) == layouts.CLASSES
    turned, data = mt.Predictor(module, layouts.CLASSES[::-1], 128, 64), segmentors.config(5)
    with pytest.raises(InputError, match="'car' as class 0"):
        mt.score(turned, config=data, data_root=root)
    assert mt.score(turned, config=data, data_root=root, accept_changes=True)["mIoU"] == entry["mIoU"]
    with pytest.raises(InputError, match="Wrap it"):
        mt.score(nn.Conv2d(3, 5, 1), data_root=root)


def test_faulty_masks_are_named():
    config, _ = segmentors.files(Path(), 5)
    masks = Path(shutil.copytree(layouts.plain(Path("own")) / "annotations/val", "masks"))
    flags = [config, masks, "--data-root", "own"]
    assert command(*flags)["mIoU"] == 100
    for more in (["--tta"], ["--benchmark", "corruptions"]):
        with pytest.raises(SystemExit, match="folder of masks"):
            command(*flags, *more)
    for pixels, message in (
        (np.full(layouts.SIZE, 26, np.uint8), r"0\.png holds the value 26"),
        (np.full(layouts.SIZE, 255, np.uint8), r"class 255 in 0\.jpg"),
        (np.zeros((24, 32), np.uint8), r"0\.png is 32 × 24"),
        (layouts.scene("colours")[0], r"0\.png is a colour image"),
    ):
        layouts.save(pixels, masks / "0.png")
        with pytest.raises(SystemExit, match=message):
            command(*flags)
    for name in "12":
        (masks / f"{name}.png").unlink()
    with pytest.raises(SystemExit, match=r"no mask for .*1\.jpg.* 2 "):
        command(*flags)


def test_masks_of_one_name_are_told_apart_by_their_folders():
    for condition in ("day", "night"):
        photo, classes = layouts.scene(condition)
        layouts.save(photo, Path(f"own/images/val/{condition}/0.png"))
        for folder in ("own/annotations/val", "masks"):
            layouts.save(layouts.OWN_IDS[classes], Path(folder, condition, "0.png"))
    assert mt.score("masks", config=segmentors.config(5), data_root="own")["mIoU"] == 100
    shutil.rmtree("masks/night")
    with pytest.raises(InputError, match="mask of another image"):
        mt.score("masks", config=segmentors.config(5), data_root="own")


def test_one_command_scores_every_street_set_below_a_folder(capsys):
    for name in STREET_SETS:
        layouts.street(name, Path("downloads", name.partition("-r")[0]), count=2)  # Mapillary once
    command(*segmentors.files(Path()), "--benchmark", "all", "--data-root", "downloads")
    result = read_result("work")
    assert result.keys() == set(STREET_SETS) and all(entry["mIoU"] > 30 for entry in result.values())
    assert all(entry["dataset"]["name"] == name for name, entry in result.items())
    assert f"{result['muses']['mIoU']:.2f}" in capsys.readouterr().out.rpartition("| muses")[2]


def test_a_bad_set_does_not_keep_the_others_from_being_scored():
    for name in ("bdd100k", "cityscapes", "gta5", "muses"):
        layouts.street(name, Path("downloads", name), count=2)
    next(Path("downloads/bdd100k/labels").rglob("*.png")).unlink()  # which shows before the first image
    damaged = sorted(Path("downloads/gta5/images").glob("*"))[1]
    damaged.write_bytes(damaged.read_bytes()[:500])
    with pytest.raises(SystemExit, match=r"(?s)could not be scored.*bdd100k: .*gta5: .*00002\.png"):
        command(*segmentors.files(Path()), "--benchmark", "all", "--data-root", "downloads")
    assert read_result("work").keys() == {"cityscapes", "muses"}


def test_images_that_are_left_out_are_named_in_the_result(capsys):
    root = layouts.street("bdd100k", Path("bdd100k"), count=2)
    layouts.save(layouts.scene("turned", layouts.SIZE[::-1])[0], root / "images/10k/val/80a9e37d-e4548ac1.jpg")
    layouts.save(np.zeros(layouts.SIZE, np.uint8), root / "labels/sem_seg/masks/val/80a9e37d-e4548ac1.png")
    entry = command(*segmentors.files(Path()), "--benchmark", "bdd100k", "--data-root", root)
    assert entry["dataset"]["images"] == 2 and list(entry["dataset"]["left_out"]) == ["80a9e37d-e4548ac1.jpg"]
    assert "left out: 1, such as 80a9e37d-e4548ac1.jpg" in capsys.readouterr().out


def test_a_path_is_scored_and_calibrated_on_the_given_device(city, monkeypatch):
    devices, real = [], mt.Predictor.to
    monkeypatch.setattr(mt.Predictor, "to", lambda self, device: devices.append(device) or real(self, "cpu"))
    config, checkpoint = segmentors.files(Path())
    options = dict(config=config, data_root=city, max_images=1, device="cpu:0", quiet=True)
    assert mt.score(checkpoint, **options)["mIoU"] > 50 and set(devices) == {"cpu:0"}
    assert mt.calibrate(checkpoint, **options).temperature != 1 and set(devices) == {"cpu:0"}


def test_the_dtype_of_mixed_precision_can_be_chosen(city):
    flags = [*segmentors.files(Path()), "--data-root", city, "--max-images", "1"]
    entries = [command(*flags, "--amp-dtype", dtype) for dtype in ("bfloat16", "float16")]
    assert [entry["model"]["precision"] for entry in entries] == ["bfloat16", "float16"]
    assert entries[0]["ECE"] != entries[1]["ECE"] and len(read_result("work")) == 2


def test_an_onnx_file_beside_its_checkpoint_differs_in_nothing(city):
    pytest.importorskip("onnxruntime")
    config, checkpoint = segmentors.files(Path())
    main(["export", config, checkpoint, "model.onnx"])
    options = dict(data_root=city, max_images=2, quiet=True)
    mt.score([checkpoint, "model.onnx"], config=[config, None], work_dir=["a", "b"], **options)
    slide = dict(mode="slide", crop_size=(32, 32), stride=(32, 32))
    mt.score(
        checkpoint, config=load_config(config, {"model.test_cfg": slide}), work_dir="c", accept_changes=True, **options
    )
    for other, warning in ("b", None), ("c", "sliding windows"):
        (main_table,) = write_report(["a", other], f"{other}.html")
        found = re.search("These runs differ in (.*?),", " ".join(main_table.notes))
        assert (found and found[1]) == warning


def test_a_user_adds_a_benchmark(city, monkeypatch):
    monkeypatch.setitem(table.BENCHMARKS, "segmentation", dict(table.BENCHMARKS["segmentation"]))

    @table.register("dark")
    class Dark(Clean):
        def photo(self, name, index):
            state = super().photo(name, index)
            return dict(state, img=state["img"] // 8)

    flags = [*segmentors.files(Path()), "--data-root", city]
    clean, dark = command(*flags), command(*flags, "--benchmark", "dark")
    assert dark["mIoU"] < clean["mIoU"] - 20
    with pytest.raises(InputError, match="cannot be paired"):
        paired_interval(clean, dark)
