import functools
import sys
from types import SimpleNamespace

import pytest
import torch

from mmseg_tapadl import ops
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ops import backends, streamed
from mmseg_tapadl.ops.self_check import attention_inputs
from tests.ops.oracle import tap_inputs


@pytest.fixture
def gpu(monkeypatch):
    """A fresh process's state, in which the CPU passes for a GPU."""
    monkeypatch.setattr(backends, "_on_gpu", lambda x: True)
    monkeypatch.setattr(backends, "_warned", set())
    for name in ("_kernels", "_passes_self_check"):
        monkeypatch.setattr(backends, name, functools.cache(getattr(backends, name).__wrapped__))


@pytest.fixture
def kernels(gpu, monkeypatch):
    """Kernels that are right until a test breaks one."""
    stand_in = SimpleNamespace(**vars(streamed))
    monkeypatch.setattr(backends, "_kernels", lambda: stand_in)
    return stand_in


def test_the_check_runs_once_per_dtype(kernels):
    calls = []
    kernels.tap_backward = lambda *args: calls.append(args[0].dtype) or streamed.tap_backward(*args)
    with torch.inference_mode():
        for dtype in (torch.float32, torch.bfloat16, torch.float32, torch.bfloat16):
            assert backends.implementation("tap_pool", "auto", torch.zeros(1, 2, 2, 2, dtype=dtype)) is kernels
    assert calls == [torch.float32, torch.bfloat16]


@pytest.mark.parametrize("factor", [1.01, torch.nan])
def test_a_wrong_gradient_of_adl_alone_is_caught(factor, kernels):
    kernels.attention_backward = lambda dout, dsums, *rest: streamed.attention_backward(dout, dsums * factor, *rest)
    q, _, v = attention_inputs(1, 1, 4, 4, 16)
    with pytest.warns(UserWarning, match="off by"):
        assert backends.implementation("attention", "auto", q, v) is streamed


def test_without_triton_auto_warns_once_and_streams(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "mmseg_tapadl.ops.kernels", None)
    (x, weights), (q, k, _) = tap_inputs((1, 3, 3, 2), 4), attention_inputs(1, 1, 4, 4, 16)
    with pytest.warns(UserWarning, match="Triton cannot be imported") as caught:
        for _ in range(2):
            assert torch.equal(ops.tap_pool(x, weights), ops.tap_pool(x, weights, "streamed"))
            assert ops.adl(q, k) == ops.adl(q, k, backend="streamed")
    assert len(caught) == 1
    with pytest.raises(InputError, match="Triton cannot be imported"):
        ops.tap_pool(x, weights, "triton")


@pytest.mark.parametrize(("head_size", "dtype"), [(16, torch.float64), (160, torch.float32)])
def test_what_the_kernels_do_not_take_is_streamed_or_refused(head_size, dtype, kernels):
    q = torch.zeros(1, 1, 4, head_size, dtype=dtype)
    assert backends.implementation("attention", "auto", q) is streamed
    with pytest.raises(InputError, match="backend='auto'"):
        ops.adl(q, q, backend="triton")


def test_triton_on_the_cpu_is_refused(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with pytest.raises(InputError, match="needs a GPU"):
        ops.tap_pool(*tap_inputs((1, 3, 3, 2), 4), "triton")
