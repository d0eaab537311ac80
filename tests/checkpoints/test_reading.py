import argparse
import functools
import http.server
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from mmengine.logging import HistoryBuffer
from torch.testing import assert_close

from mmseg_tapadl.checkpoints import read_checkpoint
from mmseg_tapadl.checkpoints.reading import weights_of
from mmseg_tapadl.errors import InputError

WEIGHTS = {"a.weight": torch.arange(6.0).view(2, 3).T, "a.bias": torch.nn.Parameter(torch.ones(2).bfloat16())}


class Settings(dict):
    """Like a yacs config."""


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 4])
def test_objects_beside_the_weights_are_passed_over_and_never_run(save, tmp_path, zipped, protocol):
    extras = [argparse.Namespace(a=1), Settings(b=2), HistoryBuffer([1.0], [1]), np.ones(3), Touches(tmp_path / "ran")]
    content = {"model": WEIGHTS, "extras": extras, "meta": {"iter": 7}}
    read = read_checkpoint(save(content, _use_new_zipfile_serialization=zipped, pickle_protocol=protocol))
    assert_close(weights_of(read, ""), WEIGHTS)
    assert read["meta"] == {"iter": 7}
    assert not (tmp_path / "ran").exists()


def test_files_that_hold_no_state_dict_are_named(save, tmp_path):
    whole = save(WEIGHTS).read_bytes()
    (tmp_path / "cut.pth").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.pth").touch()
    (tmp_path / "page.pth").write_text("<html>Not found</html>")
    (tmp_path / "pickle.pth").write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    (tmp_path / "folder").mkdir()
    torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save(tmp_path / "script.pth")
    save(torch.nn.Linear(1, 1), "module.pth")
    save({"epoch": 3}, "bare.pth")
    for path in [*tmp_path.iterdir(), tmp_path / "absent.pth"]:
        if path.name != "weights.pth":
            with pytest.raises(InputError, match=path.name):
                weights_of(read_checkpoint(path), path)
    assert not (tmp_path / "ran").exists()


def test_the_averaged_weights_are_taken_when_asked_for():
    content = {"state_dict": {"module.w": torch.tensor(1)}, "state_dict_ema": {"module.w": torch.tensor(2)}}
    assert weights_of(content, "") == {"w": 1}
    assert weights_of(content, "", ema=True) == {"w": 2}


def test_a_hugging_face_folder_is_read(tmp_path):
    safetensors.torch.save_file({"w": torch.ones(2)}, tmp_path / "model.safetensors")
    assert_close(read_checkpoint(tmp_path), {"w": torch.ones(2)})


@pytest.fixture
def address(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_downloads_are_kept_apart_and_fetched_once(address, save, tmp_path):
    for value, folder in enumerate("ab"):
        (tmp_path / folder).mkdir()
        path = save({"w": torch.tensor(value)}, f"{folder}/model.pth")
        assert read_checkpoint(f"{address}/{folder}/model.pth") == {"w": value}
        path.unlink()
    assert read_checkpoint(f"{address}/a/model.pth") == {"w": 0}


def test_a_failed_download_says_what_to_fetch_and_where_to_point(address):
    with pytest.raises(InputError, match=rf"Fetch it from {address}/fan.pth.tar .*init_cfg.checkpoint=/path/to/fan"):
        read_checkpoint(f"{address}/fan.pth.tar")


def test_a_damaged_download_is_not_kept(address, save, tmp_path):
    (tmp_path / "weights.pth").write_text("a proxy's login page")
    with pytest.raises(InputError, match="damaged"):
        read_checkpoint(f"{address}/weights.pth")
    save({"w": torch.tensor(1)})
    assert read_checkpoint(f"{address}/weights.pth") == {"w": 1}
