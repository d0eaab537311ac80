"""Forward passes on fake CUDA tensors, which have a device, a shape and a dtype, but no values and need no GPU.

They show mixed devices, CUDA's autocast rules, and each read of a value, at which the host would wait for the GPU.
They show nothing of Triton, NCCL or the backward pass.
"""

import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmseg_tapadl.ops import backends

CUDA = torch.device("cuda", 0)
aten = torch.ops.aten


@contextmanager
def fake_cuda(amp=None):
    """Inside, `.to(CUDA)` makes a module or a tensor fake, and CPU tensors stay real. Build models before.

    It yields a list that gets "file.py:function" for each read of a fake tensor. `amp` is a dtype for autocast.
    """
    if not torch.backends.cuda.is_built():
        pytest.skip("fake CUDA tensors need a build of torch with CUDA")
    if not hasattr(torch._C, "_ensureCUDADeviceGuardSet"):
        pytest.skip("in this release of torch, fake CUDA tensors need a driver")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backends, "_suits_kernels", lambda device: False)
        patch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
        patch.setattr(torch.cuda, "is_bf16_supported", lambda *args, **options: True)
        patch.setattr(torch.backends.cudnn, "enabled", False)  # some of its ops have no fake form
        autocast = torch.autocast("cuda", amp, enabled=amp is not None)
        with FakeTensorMode(allow_non_fake_inputs=True), _Host() as host, autocast:
            yield host.reads


class _Host(TorchDispatchMode):
    """Runs the CPU's ops for real, and answers reads of fake tensors as an input without faults would.

    The `any` of a mask and comparisons with a bound are false, other scalars are true or 1, and a copy to the CPU
    holds zeros.
    """

    def __init__(self):
        super().__init__()
        self.reads = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        target = torch.device(kwargs["device"]).type if kwargs.get("device") else None
        fake = any(isinstance(each, FakeTensor) for each in tree_leaves((args, kwargs)))
        if not fake and target != "cuda":
            with unset_fake_temporarily():
                return op(*args, **kwargs)
        if (generator := kwargs.get("generator")) is not None:
            assert generator.device.type == "cuda", f"{op} draws on the GPU from a generator of the CPU"
        if op is aten._local_scalar_dense.default:
            self._note_read()
            return getattr(args[0], "answer", True if args[0].dtype == torch.bool else 1)
        if op is aten._to_copy.default and target == "cpu":
            self._note_read()
            with unset_fake_temporarily():
                return torch.zeros(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
        out = op(*args, **kwargs)
        if op.overloadpacket in (aten.gt, aten.ge, aten.lt) or (
            op.overloadpacket is aten.any and args[0].dtype == torch.bool
        ):
            out.answer = False
        return out

    def _note_read(self):
        library = Path(torch.__file__).parent
        stack = [frame for frame in traceback.extract_stack() if frame.filename != __file__]
        caller = [frame for frame in stack if not Path(frame.filename).is_relative_to(library)][-1]
        self.reads.append(f"{Path(caller.filename).name}:{caller.name}")
