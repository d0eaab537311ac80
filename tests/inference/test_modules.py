"""Wrapping a torch module from any library."""

import numpy as np
import pytest
import torch
from mmengine.model import BaseDataPreprocessor
from torch import nn

import mmseg_tapadl as mt
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference.openmmlab import wrap
from mmseg_tapadl.workflows.export.run import export
from tests import layouts, segmentors
from tests.engine import runs

IMAGE = layouts.scene("a")[0]


def convolution(classes):
    torch.manual_seed(0)
    module = nn.Conv2d(3, classes, 1)
    module.weight.data *= 8
    return module


@pytest.mark.parametrize("channels, ending", [(3, nn.Softmax(1)), (1, nn.Sigmoid()), (3, nn.Sigmoid())])
def test_a_softmax_or_sigmoid_at_the_end_changes_no_probability(channels, ending):
    plain, ended = (
        mt.Predictor(nn.Sequential(convolution(channels), last), max(channels, 2), 0.5, 0.5).probabilities(IMAGE)
        for last in (nn.Identity(), ending)
    )
    np.testing.assert_allclose(ended, plain, atol=1e-4)


@pytest.mark.parametrize("channels, ending", [(3, nn.Softmax(1)), (1, nn.Sigmoid())])
def test_probabilities_that_a_resize_takes_past_0_and_1_are_still_probabilities(channels, ending):
    module = nn.Sequential(nn.AvgPool2d(2), convolution(channels), ending, nn.Upsample(scale_factor=2, mode="bicubic"))
    pixels = torch.rand(1, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    given = module((pixels - 0.5) / 0.05)
    assert given.min() < 0 and given.max() > 1
    found = mt.Predictor(module, max(channels, 2), 0.5, 0.05)(pixels).softmax(1)
    expected = given.clamp(0, 1) if channels == 1 else given.relu() / given.relu().sum(1, keepdim=True)
    torch.testing.assert_close(found[:, -channels:], expected, atol=1e-3, rtol=0)


def test_small_logits_behind_a_sigmoid_gate_stay_logits():
    head = nn.Conv2d(1, 1, 1)
    head.weight.data.fill_(1), head.bias.data.fill_(-0.4)
    module, pixels = nn.Sequential(convolution(1), nn.Sigmoid(), head), torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(mt.Predictor(module, 2)(pixels)[:, 1:], module(pixels))


def test_another_output_within_0_and_1_is_refused_until_it_is_declared():
    module = nn.Sequential(convolution(1), nn.Hardsigmoid())
    with pytest.raises(InputError, match='output="sigmoid"'):
        mt.Predictor(module, 2, 0.5, 0.25).segment(IMAGE)
    mask = mt.Predictor(module, 2, 0.5, 0.25, output="sigmoid").segment(IMAGE)
    assert np.array_equal(mask, mt.Predictor(module[0], 2, 0.5, 0.25).segment(IMAGE)) and 0 < mask.mean() < 1


def test_logits_that_lie_within_0_and_1_by_chance_stay_logits():
    pixels = torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(mt.Predictor(nn.Identity(), 3)(pixels), pixels)


def test_a_perfect_model_of_query_masks_is_right_and_confident():
    transformers = pytest.importorskip("transformers")
    output = transformers.models.mask2former.modeling_mask2former.Mask2FormerForUniversalSegmentationOutput
    label = torch.from_numpy(layouts.scene("a")[1]).long() % 3

    class Perfect(nn.Module):
        def forward(self, pixels):
            masks = nn.functional.one_hot(label, 4).permute(2, 0, 1)[None] * 20.0 - 10
            return output(class_queries_logits=20 * torch.eye(4)[None], masks_queries_logits=masks)

    found = mt.Predictor(Perfect(), 3).predict(IMAGE)
    assert np.array_equal(found.mask, label) and found.confidence.min() > 0.999


@torch.no_grad()
def test_eomt_gives_the_mask_of_its_own_processor_and_takes_any_size():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = dict(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, num_blocks=1, num_queries=20)
    config = transformers.EomtConfig(image_size=32, patch_size=8, num_labels=3, initializer_range=0.5, **sizes)
    model = mt.Predictor(transformers.EomtForUniversalSegmentation(config), 3)
    square = IMAGE[:32, :32].copy()
    output = model.module(torch.from_numpy(square).permute(2, 0, 1)[None] / 255)
    output.patch_offsets = [(0, 0, 32)]  # one window, as its processor gives for a square image
    (expected,) = transformers.EomtImageProcessor(
        size=dict(shortest_edge=32, longest_edge=32)
    ).post_process_semantic_segmentation(output, [(32, 32)])
    assert np.array_equal(model.segment(square), expected)
    assert model.segment(IMAGE[:20]).shape == (20, IMAGE.shape[1])


class Skip(nn.Module):
    """As a U-Net, it joins two maps that are equally large only if the sides are multiples of 8."""

    def __init__(self):
        super().__init__()
        self.head = convolution(3)

    def forward(self, x):
        return self.head(x + nn.functional.interpolate(nn.functional.max_pool2d(x, 8), scale_factor=8))


def test_a_module_that_needs_sides_of_a_multiple_is_padded_also_in_onnx(tmp_path):
    model, told = mt.Predictor(Skip(), 3), mt.Predictor(Skip(), 3, multiple=8)
    export(mt.Predictor(Skip(), 3), tmp_path / "a.onnx")
    for image in (IMAGE, IMAGE[:45, :33], IMAGE[:48, :64]):
        assert np.array_equal(model.probabilities(image), told.probabilities(image))
        np.testing.assert_allclose(
            mt.load(tmp_path / "a.onnx").probabilities(image), told.probabilities(image), atol=1e-4
        )


def test_a_stock_unet_is_validated_and_scored_alike_at_an_odd_size(tmp_path):
    stages = dict(strides=(1,) * 3, enc_num_convs=(1,) * 3, enc_dilations=(1,) * 3, downsamples=(True,) * 2)
    backbone = dict(type="UNet", base_channels=4, num_stages=3, dec_num_convs=(1, 1), dec_dilations=(1, 1), **stages)
    cfg = load_config(runs.SEGMENTOR, {"train_cfg.max_iters": 4})
    cfg.model.backbone = backbone
    cfg.model.decode_head = dict(type="FCNHead", in_channels=4, channels=4, num_convs=1, num_classes=19)
    cfg.dump(tmp_path / "unet.py")
    streets = layouts.cityscapes(tmp_path / "streets", dict(train=2, val=1), size=(35, 41))
    with runs.on_cpu():
        assert runs.train(tmp_path / "unet.py", streets, tmp_path / "work") == 0
    entry = mt.score(tmp_path / "work", data_root=streets, quiet=True)
    assert entry["mIoU"] == pytest.approx(runs.scalars(tmp_path / "work")[-1]["mIoU"])


def test_running_out_of_gpu_memory_reaches_the_caller():
    class Greedy(nn.Module):
        def forward(self, x):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    with pytest.raises(torch.OutOfMemoryError):
        mt.Predictor(Greedy(), 2).segment(IMAGE)


def test_the_preprocessor_moves_with_the_model():
    model = nn.Sequential(wrap(segmentors.trained(steps=0), segmentors.config())).to("meta")
    assert [each.device.type for each in model.modules() if isinstance(each, BaseDataPreprocessor)] == ["meta"]


def test_the_dtype_of_mixed_precision_can_be_chosen():
    module, dtypes = convolution(3), []
    module.register_forward_hook(lambda module, inputs, output: dtypes.append(output.dtype))
    for amp in ("float16", "bfloat16"):
        mt.Predictor(module, 3, amp=amp).segment(IMAGE)
    assert dtypes == [torch.float16, torch.bfloat16]


def test_the_bit_depth_can_be_given_with_the_image():
    model, deep = mt.Predictor(convolution(3), 3, 0.5, 0.25), IMAGE.astype(np.uint16) << 4
    with pytest.raises(InputError, match="bit_depth=12"):
        model.segment(deep)
    assert np.array_equal(model.segment([deep], bit_depth=12)[0], model.segment(IMAGE))
    assert np.array_equal(model.predict(deep, bit_depth=12).mask, model.probabilities(deep, bit_depth=12).argmax(0))
