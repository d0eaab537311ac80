import os
import shutil

import pytest

from mmseg_tapadl.files import locked
from tests.engine.runs import CLASSIFIER, SEGMENTOR, assert_same_state, load, names, scalars, train, train_ranks


def codes(outcomes):
    return [code for code, _ in outcomes]


def test_signal_to_one_rank_stops_all_and_the_resumed_run_is_the_same(streets, tmp_path):
    count = 3  # two would add their gradients alike in any order
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    options = ["train_dataloader.num_workers=1", "randomness.diff_rank_seed=True"]
    assert codes(train_ranks(count, SEGMENTOR, streets, whole, options=options)) == [0] * count
    stopped = train_ranks(count, SEGMENTOR, streets, cut, options=options, what="SIGTERM", step=3, rank=1)
    assert codes(stopped) == [143] * count
    assert names(cut) == ["iter_2.pth", "iter_3.pth"]
    assert codes(train_ranks(count, SEGMENTOR, streets, cut, "--resume", options=options)) == [0] * count
    assert_same_state(cut / "iter_8.pth", whole / "iter_8.pth")

    # The logged score is that of the saved weights, as one process finds it.
    checkpoint = whole / "iter_8.pth"
    alone = [f"load_from={checkpoint}", "train_cfg.max_iters=4", "optim_wrapper.optimizer.lr=0"]
    assert train(SEGMENTOR, streets, tmp_path / "alone", options=[*alone, "model.decode_head.norm_cfg.momentum=0"]) == 0
    assert scalars(tmp_path / "alone")[-1]["mIoU"] == scalars(whole)[-1]["mIoU"] == scalars(cut)[-1]["mIoU"]


def test_classifier_on_two_ranks_resumes_with_waiting_gradients(classes, tmp_path):
    assert codes(train_ranks(2, CLASSIFIER, classes, tmp_path / "whole")) == [0, 0]
    assert "gradients" in load(tmp_path / "whole/epoch_1.pth")
    resumed = train_ranks(2, CLASSIFIER, classes, tmp_path / "cut", "--resume", tmp_path / "whole/epoch_1.pth")
    assert codes(resumed) == [0, 0]
    assert_same_state(tmp_path / "cut/epoch_3.pth", tmp_path / "whole/epoch_3.pth")


@pytest.mark.parametrize(
    ("what", "rank", "messages"),
    [
        ("no_room", 0, ["iter_4.pth cannot be written: File too large"] * 2),
        ("nan_loss", 1, ["The loss is not finite at step 3"] * 2),
        ("SIGKILL", 1, ["Rank 0 lost contact", ""]),
    ],
)
def test_fault_on_one_rank_ends_all_with_a_message(what, rank, messages, streets, tmp_path):
    options = ["default_hooks.checkpoint.max_keep_ckpts=1"]
    outcomes = train_ranks(2, SEGMENTOR, streets, tmp_path, options=options, what=what, step=3, rank=rank)
    for (code, said), message in zip(outcomes, messages, strict=True):
        assert code != 0
        assert message in said
    assert [path.name for path in tmp_path.glob("*.pth*")] == ["iter_2.pth"]
    assert load(tmp_path / "iter_2.pth")["meta"]["iter"] == 2


def test_damaged_photo_on_one_rank_ends_all_with_a_message(streets, tmp_path):
    data = shutil.copytree(streets, tmp_path / "data")
    photo = sorted(data.glob("leftImg8bit/train/*/*"))[3]
    photo.write_bytes(photo.read_bytes()[:-300])
    outcomes = train_ranks(2, SEGMENTOR, data, tmp_path / "work", options=["train_dataloader.num_workers=1"])
    assert all(code and said and "Traceback" not in said for code, said in outcomes)
    assert any(photo.name in said for _, said in outcomes)


def test_second_run_in_a_folder_is_refused(streets, tmp_path):
    with locked(tmp_path / ".lock"):
        for _, said in train_ranks(2, SEGMENTOR, streets, tmp_path, "--resume"):
            assert "Another run is training" in said


def test_requeued_slurm_job_resumes_without_being_told(streets, finished, tmp_path):
    scontrol = tmp_path / "scontrol"
    scontrol.write_text('#!/bin/sh\n[ "$*" = "show hostname node[1-2]" ] && printf "127.0.0.1\\nnode2\\n"\n')
    scontrol.chmod(0o755)
    work = shutil.copytree(finished, tmp_path / "work", ignore=shutil.ignore_patterns("*_8.pth", "vis_data"))
    job = dict(PATH=f"{tmp_path}:{os.environ['PATH']}", SLURM_NODELIST="node[1-2]", SLURM_RESTART_COUNT=1)
    changed = "--accept-changes"  # the copied run had one process
    assert codes(train_ranks(2, SEGMENTOR, streets, work, changed, slurm=True, environment=job)) == [0, 0]
    assert [line["step"] for line in scalars(work) if "lr" in line] == [7, 8]
    assert load(work / "iter_8.pth")["meta"]["training"]["processes"] == 2


def test_no_rank_waits_in_the_default_group_for_long_work_of_another(streets, tmp_path):
    (counter := tmp_path / "collectives").touch()
    options = ["custom_imports.imports=[tests.engine.slow_rank]", "custom_hooks.0.type=SlowHook"]
    options += ["val_evaluator.type=SlowMetric", "model.backbone.type=SlowBackbone"]
    options += ["train_cfg.max_iters=4", "default_hooks.checkpoint.interval=4"]
    variables = dict(MASTER_ADDR="127.0.0.1", COLLECTIVES=counter)
    assert (
        train_ranks(2, SEGMENTOR, streets, tmp_path / "work", options=options, environment=variables) == [(0, "")] * 2
    )
    assert counter.stat().st_size > 0
