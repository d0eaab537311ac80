"""What a wheel carries and requires."""

import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from mmseg_tapadl.compat.installation import STACKS
from mmseg_tapadl.config import load_config
from tests.test_layering import imports

ROOT = Path(__file__).parents[1]
MODULES = {
    "imagecorruptions-imaug": "imagecorruptions",
    "mmcv-lite": "mmcv",
    "mmsegmentation": "mmseg",
    "opencv-python": "cv2",
    "pillow": "PIL",
    "pyyaml": "yaml",
    "scikit-image": "skimage",
}


def required(name):
    return [line for line in (ROOT / f"requirements/{name}.txt").read_text().splitlines() if not line.startswith("#")]


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_wheel_holds_every_file_and_finds_its_configs_by_name(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("mmseg_tapadl", "configs", "requirements"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True)
    zipfile.ZipFile(*source.glob("dist/*.whl")).extractall(site)

    configs = {"configs" / path for path in files(source / "configs")}
    assert files(site / "mmseg_tapadl") == files(source / "mmseg_tapadl") | configs
    shutil.rmtree(source)
    path = Path(runpy.run_path(str(site / "mmseg_tapadl/config/reading.py"))["config_path"]("fan_tap_cityscapes"))
    assert path.is_relative_to(site.resolve())
    assert load_config(path).model.backbone.type == "FAN"


def test_whatever_we_import_is_required():
    lines = [line for name in ("runtime", "export", "openmmlab") for line in required(name)]
    names = {re.split("[<>=]", line)[0] for line in lines}
    provided = {MODULES.get(name, name.replace("-", "_")) for name in names}
    # Triton comes with the builds of torch that can use it.
    assert {module[0] for _, _, module in imports()} - sys.stdlib_module_names - provided == {"mmseg_tapadl", "triton"}


def test_doctor_prescribes_the_stacks_that_we_test():
    onedl = [line.partition(">=")[0] for line in required("onedl")]
    assert [stack.split() for stack in STACKS] == [required("openmmlab"), onedl]
