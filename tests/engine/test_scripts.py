import json
import os
import re
import signal
import subprocess
import sys

import pytest

from tests import layouts
from tests.engine.runs import ROOT, SEGMENTOR, assert_same_state, command, free_port, load, scalars, train_ranks

TOOLS = ROOT / "tools"
ENVIRONMENT = {**os.environ, "PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}


def test_nano_config_trains_on_two_processes_and_kills_change_no_result(tmp_path):
    data, work = layouts.cityscapes(tmp_path / "data", dict(train=5, val=3)), tmp_path / "work"
    options = [
        "train_cfg.max_iters=6",
        "train_dataloader.batch_size=1",
        "model.adl.threshold=1.0",  # fresh attention is nearly uniform, and never reaches twice that
        "default_hooks.checkpoint.interval=2",
        "model.data_preprocessor.size=(48,48)",
        "train_dataloader.dataset.pipeline.2.scale=(64,48)",
        "train_dataloader.dataset.pipeline.3.crop_size=(48,48)",
    ]
    arguments = command("fan_nano_tapadl_cityscapes", data, work, "--kills", 1, "--seed", 0, options=options)
    script = [
        sys.executable,
        TOOLS.parent / "dev/fault_injection.py",
        *arguments,
        "--corruptions",
        "gaussian_noise",
        "contrast",
    ]
    done = subprocess.run(script, capture_output=True, text=True, timeout=900, env=ENVIRONMENT)
    assert done.returncode == 0, done.stderr
    assert [line.split(",")[0] for line in done.stdout.splitlines()[1::2]] == [
        "training: unchanged",
        "benchmark: unchanged",
    ]
    assert load(work / "training_calm/iter_6.pth")["meta"]["training"]["processes"] == 2
    first = scalars(work / "training_calm")[0]
    assert 0.05 < first["loss_adl"] <= 1
    assert first["loss"] == pytest.approx(first["decode.loss_ce"] + first["loss_adl"])
    assert "Traceback" not in (work / "training_killed.log").read_text()


def test_two_nodes_give_the_result_of_two_ranks_on_one(streets, tmp_path):
    cluster = {**ENVIRONMENT, "NNODES": "2", "MASTER_ADDR": "127.0.0.1", "PORT": str(free_port())}
    config, *arguments = command(SEGMENTOR, streets, tmp_path / "two nodes")
    script = [TOOLS / "dist_train.sh", config, "1", *arguments]
    nodes = [subprocess.Popen(script, env={**cluster, "NODE_RANK": rank}, cwd=tmp_path) for rank in "01"]
    try:
        assert [node.wait(timeout=600) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.kill()
    train_ranks(2, SEGMENTOR, streets, tmp_path / "one node")
    assert_same_state(tmp_path / "two nodes/iter_8.pth", tmp_path / "one node/iter_8.pth")


# Prints its arguments, then exits with $EXIT, or waits for SIGUSR1 and takes a moment to save.
MOCK = f"""#!{sys.executable}
import json, os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print(json.dumps(sys.argv[1:]), flush=True)
if "EXIT" in os.environ:
    sys.exit(int(os.environ["EXIT"]))
signal.alarm(60)
signal.sigwait([signal.SIGUSR1])
time.sleep(0.1)
print("saved")
sys.exit(138)
"""


@pytest.fixture
def start(tmp_path):
    """Starts a script of tools/ with mocks for srun, scontrol and Python."""
    for name, text in dict(srun=MOCK, python=MOCK, scontrol='#!/bin/sh\necho "scontrol $*"\nexit $REFUSE\n').items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def start(script, *arguments, **variables):
        mocks = dict(PATH=f"{tmp_path}:{os.environ['PATH']}", PYTHON="python", SLURM_JOB_ID="77")
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        return subprocess.Popen([TOOLS / script, *arguments], env={**mocks, **variables}, **pipes)

    return start


@pytest.mark.parametrize(("tool", "files"), [("train", ["my config.py"]), ("test", ["my config.py", "$weights.pth"])])
def test_scripts_pass_their_arguments_on(tool, files, start):
    tail = [str(TOOLS / f"{tool}.py"), *files, "--work-dir", "a b", "--launcher"]
    settings = dict(GPUS="16", GPUS_PER_NODE="8", CPUS_PER_TASK="3", SRUN_ARGS="--qos high", EXIT="0")
    srun = start(f"slurm_{tool}.sh", "gpu", "my job", *files, "--work-dir", "a b", **settings).communicate()[0]
    assert json.loads(srun) == [
        *("-p", "gpu", "--job-name=my job", "--gres=gpu:8", "--ntasks=16", "--ntasks-per-node=8", "--cpus-per-task=3"),
        *("--kill-on-bad-exit=1", "--qos", "high", "python", "-u", *tail, "slurm"),
    ]
    settings = dict(NNODES="2", NODE_RANK="1", MASTER_ADDR="127.0.0.1", PORT="29501", EXIT="0")
    torchrun = start(f"dist_{tool}.sh", *files, "4", "--work-dir", "a b", **settings).communicate()[0]
    assert json.loads(torchrun)[1:] == [
        *("--nnodes=2", "--nproc-per-node=4", "--node-rank=1", "--master-addr=127.0.0.1", "--master-port=29501"),
        *(*tail, "pytorch"),
    ]
    assert "usage:" in start(f"dist_{tool}.sh", *files).communicate()[0]


@pytest.mark.parametrize(
    ("number", "after"), [(signal.SIGUSR1, ["saved", "scontrol requeue 77"]), (signal.SIGTERM, ["saved"])]
)
def test_slurm_job_saves_on_a_signal_and_is_requeued_unless_cancelled(number, after, start):
    job = start("slurm_train.sh", "gpu", "job", "config.py")
    job.stdout.readline()
    job.send_signal(number)
    assert job.communicate(timeout=120)[0].splitlines() == after
    assert job.returncode == 138


@pytest.mark.parametrize(("code", "after"), [(0, []), (1, []), (138, ["scontrol requeue 77"])])
def test_slurm_job_is_requeued_only_if_its_tasks_were_paused(code, after, start):
    job = start("slurm_train.sh", "gpu", "job", "config.py", EXIT=str(code))
    assert job.communicate(timeout=120)[0].splitlines()[1:] == after
    assert job.returncode == code


def test_in_a_job_array_only_this_element_is_requeued(start):
    job = start("slurm_train.sh", "gpu", "job", "c.py", EXIT="138", SLURM_ARRAY_JOB_ID="77", SLURM_ARRAY_TASK_ID="0")
    assert job.communicate(timeout=120)[0].splitlines()[1:] == ["scontrol requeue 77_0"]


def test_job_that_cannot_be_requeued_says_how_to_go_on_and_keeps_its_status(start):
    job = start("slurm_train.sh", "gpu", "job", "config.py", EXIT="138", REFUSE="1")
    assert "--resume" in job.communicate(timeout=120)[0]
    assert job.returncode == 138


# Rank 1 fails. Rank 0 stands in for one that hangs in NCCL, which only SIGKILL ends.
ONE_FAILS = """
if [ "$RANK" = 1 ]; then until [ -e ready ]; do sleep 0.1; done; exit 3; fi
trap 'kill -KILL $$' TERM
touch ready
while true; do sleep 0.1; done
"""


def test_the_rank_that_failed_first_is_reported_and_not_one_that_torchrun_killed(tmp_path):
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    script = [sys.executable, TOOLS / "_torchrun.py", "--nproc-per-node=2", *meeting, "--no-python", "sh"]
    (tmp_path / "rank.sh").write_text(ONE_FAILS)  # in an argument, torchrun would turn $$ into $
    done = subprocess.run([*script, "rank.sh"], capture_output=True, text=True, timeout=300, cwd=tmp_path)
    assert done.returncode == 3
    assert "Rank 0" not in done.stderr


# torchrun with its 30 seconds of patience cut to none, in whichever way this release of torch passes them.
IMPATIENT = f"""#!{sys.executable}
import runpy, sys
from torch.distributed.elastic.multiprocessing.api import SubprocessContext
close = SubprocessContext._close
SubprocessContext._close = lambda self, death_sig, timeout=30: close(self, death_sig, 0)
sys.argv[:] = sys.argv[1 : sys.argv.index("config.py") - 1] + ["--no-python", "sh", "rank.sh"]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
SAVES_SLOWLY = "trap 'sleep 0.5; echo saved; exit 143' TERM"


@pytest.mark.parametrize(
    ("number", "trap", "said", "status"),
    [(signal.SIGUSR1, SAVES_SLOWLY, "saved\n", 143), (signal.SIGTERM, "", "nothing was saved", 1)],
    ids=["slow", "unsaved"],
)
def test_a_stop_waits_for_the_ranks_and_says_if_they_saved_nothing(number, trap, said, status, tmp_path):
    (tmp_path / "rank.sh").write_text(f"{trap}\nsleep 0.2; echo ready\nsleep 60 & wait\n")
    (python := tmp_path / "python").write_text(IMPATIENT)
    python.chmod(0o755)
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    script = [TOOLS / "dist_train.sh", "config.py", "1"]
    job = subprocess.Popen(script, env={**ENVIRONMENT, "PYTHON": str(python)}, cwd=tmp_path, **pipes)
    assert "ready\n" in job.stdout  # reads up to that line
    job.send_signal(number)
    assert said in job.stdout.read()
    assert job.wait(timeout=120) == status


LEFT_AT_EXIT = """
import atexit, gc, os, torch
from mmseg_tapadl.engine import init_distributed

def show():
    print("threads:", len(os.listdir("/proc/self/task")))

show()
atexit.register(show)  # runs last
init_distributed("pytorch")
gc.disable()
runner = [torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))]
runner.append(runner)
del runner
show()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_gloos_threads_end_before_python_does():
    ranks = dict(RANK="0", WORLD_SIZE="1", LOCAL_RANK="0", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
    environment = {**ENVIRONMENT, **ranks, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", LEFT_AT_EXIT], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    before, during, at_exit = map(int, re.findall(r"threads: (\d+)", done.stdout))
    assert during > before == at_exit
