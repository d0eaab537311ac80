"""One attached model, called from two threads. The second call comes at a chosen point inside the first."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import timm
import torch
from torch.testing import assert_close

from mmseg_tapadl.attach import attach, collect_adl


@pytest.fixture
def vit():
    torch.manual_seed(0)
    settings = dict(embed_dim=16, depth=1, num_heads=2, patch_size=8, img_size=32, dynamic_img_size=True)
    return attach(timm.create_model("vit_tiny_patch16_224", **settings), dict(start="random")).eval()


def interrupt(module, work):
    """Have another thread do `work` when `module` is next called, and return the list that gets the result."""
    results = []

    def hook(*_):
        handle.remove()
        with ThreadPoolExecutor(1) as thread:
            results.append(thread.submit(work).result())

    handle = module.register_forward_pre_hook(hook, prepend=True)
    return results


@pytest.mark.parametrize("place", ["blocks.0", "blocks.0.norm1"])
def test_each_thread_keeps_its_grid_and_its_pooled_tokens(place, vit):
    wide, tall = torch.randn(1, 3, 32, 48), torch.randn(1, 3, 48, 32)
    expected = [vit.forward_features(image) for image in (wide, tall)]
    other = interrupt(vit.get_submodule(place), lambda: vit.forward_features(tall))
    assert_close([vit.forward_features(wide), *other], expected, rtol=0, atol=0)


def test_adl_is_collected_from_its_own_thread_alone(vit):
    image = torch.randn(1, 3, 32, 48)
    interrupt(vit.blocks[0], torch.no_grad()(lambda: vit(image)))
    with collect_adl(vit) as collected:
        vit(image)
    assert collected.loss.requires_grad
