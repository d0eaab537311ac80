import shutil

import pytest
import torch

from tests import layouts
from tests.engine import runs


@pytest.fixture(autouse=True)
def deterministic_device():
    if torch.cuda.is_available():
        pytest.skip("these tests compare runs bit for bit, which holds on CPU: set CUDA_VISIBLE_DEVICES=''")


@pytest.fixture(scope="session")
def streets(tmp_path_factory):
    return layouts.cityscapes(tmp_path_factory.mktemp("streets"), dict(train=7, val=5))


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    root = tmp_path_factory.mktemp("classes")
    for number in range(10):
        layouts.save(layouts.scene(str(number), (24, 24))[0], root / "ab"[number % 2] / f"{number}.png")
    return root


@pytest.fixture(scope="session")
def finished(streets, tmp_path_factory):
    """The work folder of an undisturbed run of the tiny segmentor."""
    work = tmp_path_factory.mktemp("finished")
    assert runs.train(runs.SEGMENTOR, streets, work) == 0
    return work


@pytest.fixture
def copied(finished, tmp_path):
    """The same, moved elsewhere and free to change."""
    return shutil.copytree(finished, tmp_path / "moved données [1]")
