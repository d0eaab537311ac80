import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytest.importorskip("triton")

from tests.ops.cross_compile import SHARED_MEMORY, compile_for


@pytest.mark.parametrize("place", ["interpreter", "gpu"])
def test_the_kernels_match_float64(place):
    """Triton chooses its interpreter at import, so the cases get a process of their own."""
    if place == "gpu" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    cases = Path(__file__).with_name("kernel_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", cases]
    environment = os.environ | {"TRITON_INTERPRET": str(int(place == "interpreter"))}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("capability", "dtype", "head_size"), [(80, torch.float32, 64), (90, torch.bfloat16, 56)])
def test_the_kernels_compile_within_shared_memory(capability, dtype, head_size):
    kernels = compile_for(capability, dtype, head_size)
    assert len(kernels) == 8
    for name, kernel in kernels.items():
        assert f".target sm_{capability}" in kernel.asm["ptx"], name
        assert kernel.metadata.shared <= SHARED_MEMORY[capability], name
