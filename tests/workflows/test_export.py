import json
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from mmseg.apis import init_model
from mmseg.datasets import CityscapesDataset
from mmseg.structures import SegDataSample
from onnxruntime.quantization import QuantType, quantize_dynamic
from PIL import Image
from torch import nn

from mmseg_tapadl import Predictor, load, load_model, score
from mmseg_tapadl.attach import start_adapters, tune
from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference.windows import Windows
from mmseg_tapadl.models.building import build_model
from mmseg_tapadl.pseudo_labels.teacher import Labeller
from mmseg_tapadl.workflows.export import graphs
from mmseg_tapadl.workflows.export.run import Graph, check_export, export
from tests import exporters, layouts, segmentors

WHOLE = {"model.test_cfg.mode": "whole", "model.decode_head.channels": 8}
TWO_BLOCKS = dict(_delete_=True, channels=16, depth=2, heads=2, stem_widths=(8, 8), stem_depths=(1, 1))
SMALL = {
    "fan_nano_tapadl_cityscapes": {"model.backbone.arch": TWO_BLOCKS, "model.decode_head.in_channels": [8, 8, 16, 16]},
    "segformer_b0_tapadl_cityscapes": {"model.backbone.num_layers": [1] * 4, **WHOLE},
    "dinov2_tapadl_cityscapes": {
        "model.backbone": dict(depth=1, out_indices=(0,), embed_dim=24, img_size=140),
        "model.decode_head.in_channels": [24],
        **WHOLE,
    },
    "swin_tapadl_cityscapes": {
        "model.backbone": dict(embed_dims=6, depths=(2, 1), num_heads=(1, 2), out_indices=(0, 1)),
        "model.decode_head": dict(in_channels=[6, 12], in_index=[0, 1], channels=8),
        "model.auxiliary_head": None,
    },
    "fan_tapadl_imagenet": {"model.backbone.arch": TWO_BLOCKS, "model.head.in_channels": 16},
}


def saved(name, folder, **extra):
    """A small form of a shipped config, and a checkpoint in which every part matters."""
    cfg = load_config(name, SMALL[name])
    torch.manual_seed(0)
    weights = build_model(cfg).state_dict()
    for value in weights.values():
        if value.is_floating_point():
            value += 0.2 * torch.randn_like(value).clamp(-2, 2)
    classes = ["é"] if "imagenet" in name else CityscapesDataset.METAINFO["classes"]
    torch.save(dict(state_dict={**weights, **extra}, meta=dict(dataset_meta=dict(classes=classes))), folder / "a.pth")
    return cfg, folder / "a.pth"


@torch.no_grad()
def predicted(model, images):
    """The logits by the stock way, through the model's own preprocessor."""
    if hasattr(model, "head"):
        return model(model.data_preprocessor(dict(inputs=images))["inputs"])
    samples = [SegDataSample(metainfo=dict(ori_shape=images.shape[2:], img_shape=images.shape[2:])) for _ in images]
    return torch.stack([each.seg_logits.data for each in model.test_step(dict(inputs=images, data_samples=samples))])


@pytest.mark.parametrize("name", SMALL)
def test_onnx_runtime_gives_the_models_logits_at_two_sizes_or_the_named_one(name, tmp_path):
    cfg, checkpoint = saved(name, tmp_path)
    size = (70, 98) if name.startswith("swin") else None
    export(load(cfg, checkpoint), tmp_path / "a.onnx", Graph(size))
    session, model = onnxruntime.InferenceSession(tmp_path / "a.onnx"), load_model(cfg, checkpoint)
    for shape in [(1, 3, *size)] if size else [(1, 3, 64, 96), (2, 3, 141, 75)]:
        images = torch.randint(0, 256, shape).float()
        expected = predicted(model, images)
        found = torch.from_numpy(session.run(["logits"], {"image": images.numpy()})[0])
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 * expected.abs().max().item())
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(model.dataset_meta["classes"])


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("fan_nano_tapadl_cityscapes", {"backbone.pos_embed.form": torch.tensor(1)}),
        ("segformer_b0_tapadl_cityscapes", {"backbone.norm_eps": torch.tensor([0.1, 0.2], dtype=torch.float64)}),
    ],
)
def test_safetensors_are_read_back_with_the_settings_that_follow_the_weights(name, extra, tmp_path):
    cfg, checkpoint = saved(name, tmp_path, **extra)
    export(load(cfg, checkpoint), tmp_path / "a.safetensors")
    before, after = load_model(cfg, checkpoint), load_model(cfg, tmp_path / "a.safetensors")
    torch.testing.assert_close(after.state_dict(), torch.load(checkpoint)["state_dict"], rtol=0, atol=0)
    images = torch.randint(0, 256, (1, 3, 64, 64)).float()
    assert torch.equal(predicted(after, images), predicted(before, images))


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({}, []),
        ({"model.test_cfg": dict(mode="slide", crop_size=(32, 40), stride=(20, 30))}, []),
        ({"model.test_cfg": dict(mode="slide", crop_size=(32, 40), stride=(20, 30))}, ["--size", "32", "40"]),
        ({"model.data_preprocessor.test_cfg": dict(size_divisor=32)}, []),
        ({"model.data_preprocessor.test_cfg": dict(size=(256, 320))}, ["--size", "68", "90"]),
    ],
    ids=["resize", "windows", "one window", "padding", "padding to a size"],
)
def test_the_onnx_file_alone_predicts_as_its_checkpoint(settings, size, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files, cfg = segmentors.files(tmp_path), load_config(segmentors.config(), settings)
    cfg.test_dataloader.dataset.pipeline.insert(1, dict(type="Resize", scale=(90, 70), keep_ratio=True))
    cfg.dump(files[0])
    photo = layouts.save(layouts.scene("a")[0], Path("a.png"))
    main(["export", *files, "a.onnx", *size])
    main(["predict", "a.onnx", "a.png", "--out", "out"])
    model = load(*files)
    assert (np.asarray(Image.open("out/masks/a.png")) == model.segment(photo)).mean() > 0.9995
    np.testing.assert_allclose(load("a.onnx").probabilities(photo), model.probabilities(photo), atol=1e-4)
    said = onnxruntime.InferenceSession("a.onnx").get_modelmeta().custom_metadata_map
    found = [json.loads(said[key]) for key in ("format_version", "palette", "scale", "channel_order")]
    assert found == [3, model.palette, [90, 70], "bgr"]


@pytest.mark.parametrize("file", ["scored_v1/tiny.onnx", "export_v1.safetensors"])
def test_exports_of_format_1_give_the_masks_that_they_gave(file):
    fixtures = Path(__file__).parents[1] / "fixtures"
    mask = load(segmentors.config(), fixtures / file).segment(layouts.scene("a")[0])
    assert np.array_equal(mask, Image.open(fixtures / "predictions_v1/masks/a.png"))


def test_a_plain_vit_is_padded_inside_its_graph(tmp_path):
    model = load(*saved("dinov2_tapadl_cityscapes", tmp_path))
    export(model, tmp_path / "a.onnx", Graph((72, 100)))
    pixels = torch.rand(1, 3, 72, 100)
    with torch.no_grad():
        expected = model(pixels)
    torch.testing.assert_close(
        load(tmp_path / "a.onnx")(pixels), expected, rtol=0, atol=1e-4 * expected.abs().max().item()
    )


def test_a_compiled_backbone_is_exported_plain(tmp_path):
    cfg, checkpoint = saved("fan_nano_tapadl_cityscapes", tmp_path)
    cfg.model.compile_backbone = dict(backend="eager")
    assert "differs from PyTorch by" in export(load(cfg, checkpoint), tmp_path / "a.onnx", Graph((32, 32)))


def test_graph_that_holds_at_one_size_only_is_refused_unless_that_size_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Predictor, "one_pass", lambda self, image: nn.functional.relu(image) / int(image.shape[2]))
    command = ["export", *segmentors.files(tmp_path, steps=0), str(out := tmp_path / "a.onnx"), "--overwrite"]
    out.write_bytes(b"mmseg_tapadl_version")
    with pytest.raises(SystemExit, match=r"nothing was written.*--size"):
        main(command)
    assert out.read_bytes() == b"mmseg_tapadl_version"
    main([*command, "--size", "40", "56"])
    assert f"Wrote {out}" in capsys.readouterr().out
    assert onnxruntime.InferenceSession(out).get_inputs()[0].shape == [1, 3, 40, 56]


@pytest.mark.parametrize(
    ("out", "size", "message"),
    [
        ("a.pt", None, "ends in .onnx, .safetensors or .pth"),
        ("source.safetensors", None, "the checkpoint itself"),
        ("a.safetensors", (8, 8), "ONNX only"),
        ("a.onnx", (8, 10**6), "up to 4096"),
    ],
)
def test_mistake_is_named(out, size, message, tmp_path):
    with pytest.raises(InputError, match=message):
        check_export(tmp_path / "source.safetensors", tmp_path / out, Graph(size))


@pytest.mark.parametrize("name", ["a.safetensors", "a.onnx"])
def test_the_same_export_may_be_repeated_and_no_other_file_is_replaced(name, tmp_path, capsys):
    out = tmp_path / name
    command = ["export", *segmentors.files(tmp_path, steps=0), str(out)]
    out.write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite"):
        main(command)
    main([*command, "--overwrite"])
    content = out.read_bytes()
    main(command)
    assert "already" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="--overwrite"):
        main([*command, "--temperature", "2"])
    assert out.read_bytes() == content


def test_missing_onnx_packages_are_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="pip install onnx onnxruntime"):
        export(load(*segmentors.files(tmp_path, steps=0)), tmp_path / "a.onnx")


def test_command_passes_on_no_warning_of_the_stack(tmp_path, recwarn):
    files = segmentors.files(tmp_path, steps=0)
    recwarn.clear()
    main(["export", *files, str(tmp_path / "a.onnx")])
    assert [str(warning.message) for warning in recwarn if warning.category is not DeprecationWarning] == []


def test_standardising_is_exact_on_large_dark_frames(tmp_path):
    cfg = load_config(segmentors.config(), {"model.type": "TapAdlEncoderDecoder", "model.standardise": True})
    model = load(cfg, segmentors.files(tmp_path)[1])
    export(model, tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    for brightest in (0, 3):
        frame = torch.randint(brightest + 1, (1, 3, 720, 1280)).float()
        with torch.no_grad():
            expected = model.one_pass(frame)
        found = torch.from_numpy(session.run(None, {"image": frame.numpy()})[0])
        assert (found - expected).abs().max() <= graphs.TOLERANCE * expected.abs().max()


def test_a_graph_of_one_size_takes_images_of_any_shape(tmp_path):
    model = load(*segmentors.files(tmp_path))
    export(model, tmp_path / "a.onnx", Graph((32, 40)))
    image, onnx = layouts.scene("a")[0], load(tmp_path / "a.onnx")
    sliding = model.using(windows=Windows((32, 40), (24, 30)))
    np.testing.assert_allclose(onnx.probabilities(image), sliding.probabilities(image), atol=1e-4)
    padded = model.using(multiple=8)
    np.testing.assert_allclose(onnx.probabilities(image[:27, :35]), padded.probabilities(image[:27, :35]), atol=1e-4)


def test_a_result_tells_a_quantised_file_from_a_float_one(tmp_path):
    export(load(*segmentors.files(tmp_path)), tmp_path / "a.onnx")
    quantize_dynamic(tmp_path / "a.onnx", tmp_path / "int8.onnx", weight_type=QuantType.QUInt8)
    root = layouts.cityscapes(tmp_path / "streets", dict(val=1))
    models = [tmp_path / "a.onnx", tmp_path / "int8.onnx"]
    entries = score(models, "cityscapes", data_root=root, work_dir=tmp_path / "work", quiet=True)
    assert [entry["model"]["precision"] for entry in entries] == ["float32", "int8"]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("fan_nano_tapadl_cityscapes", {}),
        ("dinov2_tapadl_cityscapes", {"model.test_cfg": dict(mode="slide", crop_size=(56, 70), stride=(37, 37))}),
    ],
)
def test_a_graph_of_masks_holds_the_resize_and_the_windows(name, settings, tmp_path):
    cfg, checkpoint = saved(name, tmp_path)
    cfg.test_dataloader.dataset.pipeline[1].update(scale=(130, 75))
    model = load(cfg, checkpoint, options=settings)
    export(model, tmp_path / "a.onnx", Graph(output="mask"))
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    for size in (75, 130), (120, 213), (211, 90), (60, 60):
        images = np.array([layouts.scene(name, size)[0] for name in "ab"])
        (masks,) = session.run(["mask"], {"image": images})
        assert masks.dtype == np.uint8 and len(np.unique(masks)) > 1
        assert (masks == model.segment(list(images))).mean() > 0.995


def test_commands_take_a_graph_of_masks_wherever_they_need_no_probabilities(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files, cfg = segmentors.files(tmp_path), segmentors.config()
    cfg.test_dataloader.dataset.pipeline.insert(1, dict(type="Resize", scale=(90, 70), keep_ratio=True))
    cfg.dump(files[0])
    layouts.cityscapes(Path("data/cityscapes"), dict(val=2))
    main(["export", *files, "a.onnx", "--output", "mask"])
    own, exported = score([files[1], "a.onnx"], config=files[0], work_dir="work", quiet=True)
    assert exported["mIoU"] == pytest.approx(own["mIoU"], abs=0.2) and exported["ECE"] is None
    photo = layouts.save(layouts.scene("a", (80, 50))[0], Path("a.png"))
    main(["predict", "a.onnx", "a.png", "--out", "out"])
    assert (np.asarray(Image.open("out/masks/a.png")) == load(*files).segment(photo)).mean() > 0.995
    labels = Labeller(load("a.onnx"), ["car", "road"], 0).label_image("a.png", None)
    assert np.array_equal(labels == 0, np.asarray(Image.open("out/masks/a.png")) == 13)
    for words in ["predict", "a.onnx", "a.png", "--out", "b", "--confidence"], ["test", files[0], "a.onnx", "--tta"]:
        with pytest.raises(SystemExit, match="probabilities"):
            main(words)
    with pytest.raises(InputError, match="without --output mask"):
        load("a.onnx")(torch.rand(1, 3, 32, 32))


def test_a_graph_of_masks_may_have_one_size_and_names_a_step_that_it_cannot_hold(tmp_path):
    model, image = load(*segmentors.files(tmp_path)), layouts.scene("a")[0]
    export(model, tmp_path / "a.onnx", Graph(layouts.SIZE, "mask"))
    assert (load(tmp_path / "a.onnx").segment(image) == model.segment(image)).mean() > 0.999
    with pytest.raises(InputError, match="--size 48 64"):
        load(tmp_path / "a.onnx").segment(image[1:])
    model.pipeline.insert(1, dict(type="CLAHE"))
    with pytest.raises(InputError, match="CLAHE"):
        export(model, tmp_path / "b.onnx", Graph(output="mask"))


@pytest.mark.parametrize(("precision", "output"), [("int8", "mask"), ("int8", "logits"), ("fp16", "mask")])
def test_a_lower_precision_is_measured_by_condition(precision, output, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files, cfg = segmentors.files(tmp_path, 5), segmentors.config(5)
    exporters.masks(Path("data"), exporters.scenes(train=["day/a", "day/b"], val=["day/c", "night/d"]))
    data = dict(cfg.test_dataloader.dataset, type="Exported", format="masks", data_root="data")
    for name, split in ("train", "train"), ("val", "val"), ("test", "val"):
        cfg[f"{name}_dataloader"] = dict(dataset=dict(data, split=split, conditions=["day", "night"]))
    cfg.dump(files[0])
    main(["export", *files, "a.onnx", "--precision", precision, "--output", output])
    said = capsys.readouterr().out
    assert "latency, ms" in said and " night |" in said
    assert ("2 of day, 1 of night" in said) == (precision == "int8")
    own, lowered = score([files[1], "a.onnx"], config=files[0], work_dir="work", quiet=True)
    assert lowered["model"]["precision"] == dict(int8="int8", fp16="float16")[precision]
    assert lowered["mIoU"] == pytest.approx(own["mIoU"], abs=3)


def test_int8_without_images_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="config in front"):
        main(["export", *segmentors.files(tmp_path), str(tmp_path / "a.onnx"), "--precision", "int8"])


def test_the_report_shows_the_latency_of_the_file_that_was_scored(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    layouts.cityscapes(Path("data/cityscapes"), dict(val=1))
    for name, output in ("a", "logits"), ("b", "mask"):
        export(load(*segmentors.files(tmp_path)), Path(f"{name}.onnx"), Graph(output=output))
    main(["test", "a.onnx", "--work-dir", "work", "--workers", "0"])
    for files, shown in (["b.onnx"], False), (["b.onnx", "--baseline", "a.onnx"], True):
        main(["benchmark", *files, "--size", "64", "--repeats", "1", "--out", "work/latency.json", "--overwrite"])
        assert "1 × 64 × 64 × 3" in capsys.readouterr().out
        main(["report", "work"])
        assert ("Latency (ms, 1 thread)" in capsys.readouterr().out) == shown
    (first, _) = json.loads(Path("work/latency.json").read_text())["files"]
    assert first["megabytes"] == Path("a.onnx").stat().st_size / 1e6


def test_the_graphs_resize_rounds_as_opencv_does():
    random = np.random.default_rng(0)
    for old, new in [((48, 64), (24, 32)), *random.integers(5, 300, (20, 2, 2)).tolist()]:
        image = random.integers(0, 256, (*old, 3), np.uint8)
        found = graphs._resize(torch.from_numpy(image)[None], torch.tensor(old), torch.tensor(new))[0].numpy()
        differences = np.abs(found - cv2.resize(image, new[::-1]))
        assert differences.max() <= 1 and differences.mean() < 0.005


def test_a_pth_has_its_adapters_merged_and_runs_in_stock_mmsegmentation(tmp_path):
    with pytest.raises(InputError, match="has TAP"):
        export(load(*saved("dinov2_tapadl_cityscapes", tmp_path)), tmp_path / "b.pth")
    small = {"model.backbone.num_layers": [1] * 4, "model.decode_head.channels": 8, "model.backbone.init_cfg": None}
    stock = load_config("mmseg::segformer/segformer_mit-b0_8xb1-160k_cityscapes-1024x1024.py", small)
    cfg = load_config(stock, {"model.type": "TapAdlEncoderDecoder"})
    tuned = build_model(cfg).eval()
    start_adapters(tune(tuned.backbone))
    for value in tuned.backbone.parameters():
        if value.requires_grad:
            nn.init.normal_(value, std=0.2)
    torch.save(dict(state_dict=tuned.state_dict()), tmp_path / "tuned.pth")
    export(load(cfg, tmp_path / "tuned.pth"), tmp_path / "b.pth")
    model = init_model(stock, str(tmp_path / "b.pth"), device="cpu")
    assert type(model).__name__ == "EncoderDecoder" and model.state_dict().keys() != tuned.state_dict().keys()
    images = torch.randint(0, 256, (1, 3, 64, 96)).float()
    torch.testing.assert_close(predicted(model, images), predicted(tuned, images), atol=1e-4, rtol=1e-4)
    assert model.dataset_meta["classes"] == load(tmp_path / "b.pth").classes
