import pytest
from mmengine.registry import DefaultScope


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    with DefaultScope.overwrite_default_scope("mmseg"):
        yield


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"
