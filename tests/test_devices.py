"""Choosing the device, with stand-ins for drivers and cards."""

import functools
import sysconfig
from types import SimpleNamespace

import pytest
import torch

import mmseg_tapadl as mt
from mmseg_tapadl import devices
from mmseg_tapadl.cli import doctor, main
from mmseg_tapadl.engine import init_distributed
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers import TokenAwarePooling
from mmseg_tapadl.ops import backends, streamed
from tests import layouts

GPU = torch.device("cuda", 0)
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


@pytest.fixture
def old_driver(monkeypatch, tmp_path):
    """torch can use no GPU, and none is asked for or present yet."""

    def init():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update it.")

    for name, function in dict(is_available=lambda: False, device_count=lambda: 0, init=init).items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(devices, "_DEVICE_FILES", tmp_path)
    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_GPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def card(monkeypatch):
    def insert(capability, built=CUDA_13):
        answers = dict(is_available=True, device_count=1, current_device=0, get_device_name="Card")
        for name, answer in dict(answers, get_device_capability=capability, get_arch_list=built).items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        monkeypatch.setattr(backends, "_suits_kernels", functools.cache(backends._suits_kernels.__wrapped__))

    return insert


@pytest.mark.parametrize(
    ("name", "value"),
    [("CUDA_VISIBLE_DEVICES", "0,1"), ("CUDA_VISIBLE_DEVICES", "GPU-8932f937"), ("SLURM_GPUS_ON_NODE", "8")],
)
def test_gpus_that_were_asked_for_are_never_replaced_by_the_cpu(name, value, old_driver, monkeypatch, capsys):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=r"too old \(found version 12040\).*cu126"):
        init_distributed("none")
    with pytest.raises(SystemExit, match="too old"):
        main(["train", "fan_tapadl_cityscapes", "--launcher", "pytorch"])
    with pytest.raises(SystemExit, match="1"):
        main(["doctor"])
    assert "too old" in capsys.readouterr().out


@pytest.mark.parametrize("hidden", ["", "-1", "NoDevFiles"])
def test_a_card_that_is_present_is_refused_until_the_cpu_is_asked_for(hidden, old_driver, monkeypatch, tmp_path):
    (tmp_path / "nvidiactl").touch()
    assert devices.choose_device().type == "cpu"
    (tmp_path / "nvidia3").touch()
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(InputError, match=r"has a GPU.*built without CUDA"):
        devices.choose_device()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    assert devices.choose_device().type == "cpu"


@pytest.mark.parametrize(("capability", "built", "wheel"), [((7, 0), CUDA_13, "cu126"), ((12, 0), CUDA_12, "cu130")])
def test_a_wheel_without_code_for_the_card_is_refused(capability, built, wheel, card):
    card(capability, built)
    with pytest.raises(InputError, match=f"no code for the Card.*{wheel}"):
        devices.choose_device()


@pytest.mark.parametrize(("capability", "built"), [((8, 9), CUDA_13), ((13, 0), CUDA_13), ((9, 4), ["gfx942"])])
def test_code_for_an_earlier_card_will_do(capability, built, card):
    card(capability, built)
    assert devices.choose_device() == GPU


def test_tf32_covers_products_and_convolutions_and_is_stated(card, monkeypatch):
    card((9, 0))
    monkeypatch.setattr(backends, "missing_tools", lambda: None)
    with devices.tf32(False):
        with devices.tf32(True):
            assert torch.backends.cuda.matmul.allow_tf32
            line = backends.summary(TokenAwarePooling(4), GPU, processes=8)
            assert line == "8 × Card, precision tf32, TAP and ADL back end: triton"
            assert devices.precision(torch.device("cpu")) == "float32"
            assert devices.precision(GPU, torch.bfloat16) == "bfloat16"
        assert not torch.backends.cudnn.allow_tf32
        assert devices.precision(GPU) == "float32"


def test_turing_streams_and_takes_float16(card):
    card((7, 5))
    x = SimpleNamespace(numel=lambda: 1, dtype=torch.float32, is_cuda=True, device=GPU)
    assert backends.implementation("tap_pool", "auto", x) is streamed
    assert devices.half_dtype(GPU) == torch.float16


@pytest.mark.parametrize(("missing", "cure"), [("compiler", "apt install gcc"), ("headers", "python3-dev")])
def test_what_triton_lacks_is_named_by_the_warning_and_the_doctor(missing, cure, card, monkeypatch, tmp_path):
    pytest.importorskip("triton")
    card((8, 0))
    monkeypatch.setenv("CC", "no-such-compiler" if missing == "compiler" else "sh")
    monkeypatch.setattr(sysconfig, "get_path", lambda *_: str(tmp_path))
    x = SimpleNamespace(numel=lambda: 1, dtype=torch.float32, is_cuda=True, device=GPU)
    with pytest.warns(UserWarning, match=cure):
        assert backends.implementation("tap_pool", "auto", x) is streamed
    assert cure in doctor._kernels("cuda:0", torch.float32)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="this torch has only the older flags")
def test_a_script_may_set_tf32_through_the_newer_flags(card, monkeypatch, tmp_path):
    matmul, data = torch.backends.cuda.matmul, layouts.cityscapes(tmp_path, dict(val=1))
    with devices.tf32(False):  # restores both sets of flags
        matmul.fp32_precision = "tf32"
        model = mt.Predictor(torch.nn.Conv2d(3, 19, 1), "cityscapes")
        assert mt.score(model, data_root=data, work_dir=tmp_path / "work", workers=0, quiet=True)["mIoU"] >= 0
        card((9, 0))
        with devices.tf32(False):
            assert devices.precision(GPU) == "float32"
        assert (devices.precision(GPU), matmul.fp32_precision) == ("tf32", "tf32")
        matmul.allow_tf32 = False


def test_mixed_precision_inference_has_a_choice_of_dtype():
    dtypes = [devices.autocast_dtype(GPU, amp) for amp in (False, True, "bfloat16")]
    assert dtypes == [None, torch.float16, torch.bfloat16]
    with pytest.raises(InputError, match="'bfloat16'"):
        devices.autocast_dtype(GPU, "bf16")
