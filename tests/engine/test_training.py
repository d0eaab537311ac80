import re
import shlex
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.runner import Runner
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder
from mmseg.structures import SegDataSample

from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.engine import train as train_config
from mmseg_tapadl.engine.replay import ReplayHook
from mmseg_tapadl.engine.runner import for_this_device
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models.building import build_model
from tests.engine.runs import SEGMENTOR, assert_same_state, load, scalars, train


def test_syncbn_config_learns_on_one_process(streets, tmp_path):
    cfg = load_config(SEGMENTOR, {"work_dir": str(tmp_path), "train_cfg.max_iters": 40, "train_cfg.val_interval": 40})
    set_data_root(cfg, streets)
    cfg.default_hooks.checkpoint.interval = 40
    assert train_config(cfg) == tmp_path / "iter_40.pth"
    losses = [line["loss"] for line in scalars(tmp_path) if "loss" in line]
    assert losses[-1] < losses[0] / 2
    assert load_config(tmp_path / SEGMENTOR.name).train_cfg.max_iters == 40


@pytest.mark.parametrize("flags", [[], ["--amp"]])
def test_run_on_a_gpu_learns_stops_and_resumes(flags, gpu, streets, tmp_path):
    options = ["train_cfg.max_iters=40", "train_cfg.val_interval=20", "ema.momentum=0.01"]
    assert train(SEGMENTOR, streets, tmp_path, *flags, options=options, what="SIGTERM", step=25) == 143
    assert train(SEGMENTOR, streets, tmp_path, *flags, "--resume", options=options) == 0
    losses = [line["loss"] for line in scalars(tmp_path) if "loss" in line]
    assert losses[-1] < losses[0] / 2
    assert load(tmp_path / "iter_40.pth")["meta"]["training"]["device"] == torch.cuda.get_device_name()


@pytest.mark.parametrize("allowed", [True, False])
def test_tensor_cores_are_on_while_training_unless_turned_off(allowed, streets, tmp_path, monkeypatch):
    seen, loss = [], EncoderDecoder.loss
    monkeypatch.setattr(
        EncoderDecoder, "loss", lambda *args: seen.append(torch.backends.cuda.matmul.allow_tf32) or loss(*args)
    )
    options = [] if allowed else ["env_cfg.tf32=False"]
    assert train(SEGMENTOR, streets, tmp_path, options=options, what="crash", step=2) == "crashed"
    assert (seen, torch.backends.cuda.matmul.allow_tf32) == ([allowed], False)


def test_each_rank_draws_its_own_random_numbers():
    def draw(rank):
        ReplayHook(True).before_train_iter(SimpleNamespace(seed=3, iter=5, rank=rank), 0)
        return torch.rand(1).item(), np.random.rand()

    assert draw(0) == draw(0)
    assert not set(draw(0)) & set(draw(1))


def test_console_is_brief_and_the_visualiser_gets_every_scalar(streets, tmp_path, monkeypatch, capsys, recwarn):
    extra = {"adl_active": 0.5, "tap_identity": 0.25, "adl/layer3": 0.125, "tap/branch1": 0.75}
    loss = EncoderDecoder.loss
    monkeypatch.setattr(
        EncoderDecoder, "loss", lambda *args: {**loss(*args), **{key: torch.tensor(extra[key]) for key in extra}}
    )
    assert train(SEGMENTOR, streets, tmp_path, options=["val_cfg=None", "val_dataloader=None"]) == 0
    lines = capsys.readouterr().out.splitlines()
    steps = [line for line in lines if "Iter(train)" in line]
    assert len(steps) == 8
    assert all(line.endswith("adl_active: 0.5000  tap_identity: 0.2500") for line in steps)
    assert len(lines) - len(steps) == 4 + 4 + 2  # the facts of the run, each checkpoint, and the next command
    assert extra.items() <= scalars(tmp_path)[0].items()
    assert [str(warning.message) for warning in recwarn if warning.category is not DeprecationWarning] == []


def test_amp_on_cpu_computes_in_bfloat16_and_keeps_float32_weights(streets, tmp_path, monkeypatch):
    seen, extract = set(), EncoderDecoder.extract_feat

    def note(model, inputs):
        seen.add((model.training, torch.nn.functional.linear(torch.ones(1), torch.ones(1, 1)).dtype))
        return extract(model, inputs)

    monkeypatch.setattr(EncoderDecoder, "extract_feat", note)
    assert train(SEGMENTOR, streets, tmp_path, "--amp") == 0
    assert seen == {(True, torch.bfloat16), (False, torch.float32)}
    assert load(tmp_path / "iter_8.pth")["state_dict"]["decode_head.conv_seg.weight"].dtype == torch.float32


@pytest.mark.parametrize(
    ("has_bfloat16", "asked", "chosen"),
    [
        (True, {}, dict(dtype="bfloat16", loss_scale=dict(enabled=False))),
        (False, {}, dict(dtype="float16", loss_scale="dynamic")),
        (True, dict(loss_scale=512.0), dict(loss_scale=512.0)),
    ],
)
def test_amp_follows_the_card(has_bfloat16, asked, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bfloat16)
    assert for_this_device(dict(type="AmpOptimWrapper", **asked)) == dict(type="AmpOptimWrapper", **chosen)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cfg-options", "train_cfg=None"], "sets no train_cfg"),
        (["--cfg-options", "model.backbone.type=Nonesuch"], "Nonesuch"),
        (["--cfg-options", "optim_wrapper.optimizer.type=Nonesuch"], "Nonesuch"),
        (["--cfg-options", "train_dataloader.sampler.type=Nonesuch"], "Nonesuch"),
        (["--cfg-options", "default_hooks.checkpoint.save_best=mIOU"], "validation gives only"),
        (["--cfg-options", "train_dataloader.batch_size=8", "train_dataloader.drop_last=True"], "gives no batch"),
        (["--resume", "nonesuch.pth"], "nonesuch.pth"),
        (["--launcher", "pytorch"], "needs the variable 'RANK'"),
    ],
)
def test_mistake_is_named(arguments, message, streets, tmp_path):
    assert message in train(SEGMENTOR, streets, tmp_path, *arguments)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_crop_whose_labels_are_all_ignored_gives_a_finite_loss_and_gradients(dtype):
    model = build_model(load_config("fan_nano_tapadl_cityscapes"))
    samples = [SegDataSample(gt_sem_seg=PixelData(data=torch.full((1, 32, 32), 255))) for _ in range(2)]
    with torch.autocast("cpu", dtype):
        loss, logged = model.parse_losses(model(torch.randn(2, 3, 32, 32), samples, mode="loss"))
    loss.backward()
    assert all(value.isfinite() for value in logged.values())
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_python_trains_and_resumes_as_the_command_does(streets, finished, tmp_path):
    settings = dict(data_root=streets, options={"default_hooks.checkpoint.max_keep_ckpts": -1})
    assert train_config(SEGMENTOR, work_dir=tmp_path / "a", **settings) == tmp_path / "a/iter_8.pth"
    resumed = train_config(SEGMENTOR, tmp_path / "b", resume=tmp_path / "a/iter_6.pth", **settings)
    assert_same_state(resumed, finished / "iter_8.pth")


def test_a_silent_log_gets_the_time_left_and_ends_with_a_command_that_works(streets, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("mmseg_tapadl.engine.logs._LONGEST_SILENCE", 0)
    monkeypatch.chdir(tmp_path)
    assert train(SEGMENTOR, streets, "my run", options=["default_hooks.logger.interval=50"]) == 0
    said = capsys.readouterr().out
    assert re.search(r"Iter\(train\) \[3/8\].*eta: \d", said)
    assert re.search(r"Iter\(val\) \[2/5\].*eta: \d", said)
    assert 3 not in [line["step"] for line in scalars("my run")]
    main(shlex.split(said.splitlines()[-1])[1:])
    assert (tmp_path / "my run/results.json").is_file()


def test_an_interruption_that_saved_nothing_says_so(streets, tmp_path):
    assert "nothing was saved" in train(SEGMENTOR, streets, tmp_path, what="interrupt", step=1)


@pytest.mark.parametrize(("key", "value"), [("ema", dict(momentum=0.1)), ("unlabelled", dict(photos="night"))])
def test_the_stock_runner_is_stopped_at_a_setting_that_it_would_ignore(key, value, streets, tmp_path):
    cfg = load_config(SEGMENTOR, {"model.type": "TapAdlEncoderDecoder", "work_dir": str(tmp_path), key: value})
    cfg.train_dataloader.persistent_workers = False
    set_data_root(cfg, streets)
    with pytest.raises(InputError, match=f"would ignore `{key}`"):
        Runner.from_cfg(cfg).train()
