"""Compile the kernels for a card that is not here. `python -m tests.ops.cross_compile` takes every case."""

import itertools
from types import SimpleNamespace
from unittest import mock

from triton.backends.compiler import GPUTarget
from triton.runtime import jit

from mmseg_tapadl import ops
from mmseg_tapadl.ops import backends
from mmseg_tapadl.ops.self_check import attention_inputs, results
from tests.ops.oracle import DTYPES, tap_inputs

SHARED_MEMORY = {80: 163 * 1024, 86: 99 * 1024, 90: 227 * 1024}  # the most that one block can have


def compile_for(capability, dtype, head_size):
    """The kernels, by name, of one forward and backward pass of both ops. Each launch compiles, and runs nothing."""
    card = SimpleNamespace(
        get_current_device=lambda: f"sm_{capability}",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    compiled, run = {}, jit.JITFunction.run

    def compile_only(kernel, *args, warmup, **kwargs):
        compiled[kernel.fn.__name__] = run(kernel, *args, warmup=True, **kwargs)

    with (
        mock.patch.object(jit, "driver", SimpleNamespace(active=card)),
        mock.patch.object(jit.JITFunction, "run", compile_only),
        mock.patch.object(backends, "_on_gpu", lambda x: True),
    ):
        results(lambda *x: ops.tap_pool(*x, "triton"), tap_inputs((1, 16, 16, 8 * head_size), 4, dtype))
        results(
            lambda *x: ops.attention_with_adl(*x, backend="triton"), attention_inputs(1, 8, 256, 256, head_size, dtype)
        )
    return compiled


if __name__ == "__main__":
    for capability, dtype, head_size in itertools.product(SHARED_MEMORY, DTYPES, [16, 24, 32, 48, 56, 64, 128]):
        shared = max(kernel.metadata.shared for kernel in compile_for(capability, dtype, head_size).values())
        print(f"sm_{capability} {dtype} head size {head_size}: {shared / 1024:.0f} KiB of shared memory", flush=True)
        assert shared <= SHARED_MEMORY[capability]
