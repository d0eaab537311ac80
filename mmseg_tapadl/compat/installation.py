"""What is installed, and what is wrong with it. Nothing of the stack is imported, so it works on a broken one."""

import functools
import importlib
import platform
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from mmseg_tapadl.commands import started_as_command
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.version import __version__

STACKS = (
    "mmengine==0.10.7 mmcv-lite==2.1.0 mmsegmentation==1.2.2 mmpretrain==1.2.0",
    "onedl-mmengine onedl-mmcv onedl-mmsegmentation onedl-mmpretrain",
)
_STACK = re.compile(r"(onedl-)?(?P<part>mmengine|mmcv|mmsegmentation|mmpretrain)(-lite|-full|-cu\d.*)?")
_ALSO_SHOWN = re.compile(
    r"torch|torchvision|triton|timm|.*mmdet.*|numpy|pillow|opencv-.*|imagecorruptions.*|onnx|onnxruntime"
)


def installed() -> dict[str, str]:
    """Each distribution's version. Of two with one name, the one that comes first on the path counts."""
    return dict(reversed(_on_path(tuple(sys.path))))


def require_sound() -> None:
    """Refuse packages that have overwritten each other, as nobody could say which code made a result."""
    if found := _clashes(installed()):
        raise InputError("\n\n".join(found))


def versions(packages: Mapping[str, str]) -> dict[str, str]:
    shown = [name for pattern in (_STACK, _ALSO_SHOWN) for name in sorted(packages) if pattern.fullmatch(name)]
    python = f"{platform.python_version()} ({sys.executable})"
    return {"mmseg-tapadl": __version__, "python": python, **{name: packages[name] for name in shown}}


def problems(packages: Mapping[str, str]) -> list[str]:
    """Each fault of the installation, with its cure."""
    found = [*_clashes(packages), _missing(packages)]
    if "torch" in packages and Version(packages["torch"]).release < (2, 6):
        found.append(f"torch {packages['torch']} is too old. Upgrade it:\n  pip install 'torch>=2.6' torchvision")
    return [problem for problem in found if problem]


def _mixture(packages: Mapping[str, str]) -> str | None:
    """The releases of the OpenMMLab stack share their import names, and pip lets one overwrite another."""
    parts = _stack_parts(packages)
    if len(set(parts.values())) == len(parts) and len({name.startswith("onedl-") for name in parts}) < 2:
        return None
    return (
        f"This is a mixed install of the OpenMMLab stack: {', '.join(parts)}. Remove them all:\n"
        f"  pip uninstall -y {' '.join(parts)}\n"
        f"Then install one stack, in which a compiled mmcv can take the place of mmcv-lite:\n{_either_stack()}\n"
        "On any stack but the first, install mmseg-tapadl itself with --no-deps."
    )


@contextmanager
def explaining_failure() -> Iterator[None]:
    """No command can start if the import fails, `doctor` included. So the error carries what that would print."""
    try:
        importlib.import_module("cv2")
    except ImportError as error:
        raise _stop(f"OpenCV cannot be imported ({error}). {_opencv_cure()}") from None
    try:
        yield
    except Exception as error:  # mismatched packages fail in any way
        packages = installed()
        listed = "\n".join(f"  {name} {version}" for name, version in versions(packages).items())
        reason = f"mmseg_tapadl cannot be imported. {type(error).__name__}: {error}"
        raise ImportError("\n\n".join([reason, f"Installed:\n{listed}", *problems(packages)])) from error


def _opencv_cure() -> str:
    """The stack requires OpenCV's desktop build, whose system libraries servers and slim containers lack."""
    version = installed().get("opencv-python")
    package = f"opencv-python-headless=={version}" if version else "opencv-python-headless"
    command = shlex.join([sys.executable, "-m", "pip", "install", "--force-reinstall", "--no-deps", package])
    return f"Replace it with the build that needs no desktop libraries:\n  {command}"


def _stop(message: str) -> BaseException:
    """Our own command is still being imported, so it cannot catch an error to spare the user its traceback."""
    return SystemExit(f"mmseg-tapadl: error: {message}") if started_as_command() else ImportError(message)


@functools.cache
def _on_path(path: tuple[str, ...]) -> list[tuple[str, str]]:
    """Parsing each file whole would cost every command a third of a second."""
    texts = (
        each.read_text("METADATA") or each.read_text("PKG-INFO") or ""
        for each in metadata.distributions(path=list(path))
    )
    found = ([re.search(rf"^{key}: *(\S+)", text, re.MULTILINE) for key in ("Name", "Version")] for text in texts)
    return [(canonicalize_name(name[1]), version[1]) for name, version in found if name and version]


def _clashes(packages: Mapping[str, str]) -> list[str]:
    found = [_mixture(packages)]
    detection = "onedl-mmdetection" if "onedl-mmengine" in packages else "mmdet"
    for pair, kept in (
        (("imagecorruptions", "imagecorruptions-imaug"), "imagecorruptions-imaug"),
        (("mmdet", "onedl-mmdetection"), detection),
    ):
        if set(pair) <= packages.keys():
            found.append(
                f"{' and '.join(pair)} overwrite each other's files. Keep one:\n"
                f"  pip uninstall -y {' '.join(pair)}\n  pip install {kept}"
            )
    return [problem for problem in found if problem]


def _missing(packages: Mapping[str, str]) -> str | None:
    """What an install with --no-deps has left out."""
    if len(set(_stack_parts(packages).values())) < len(STACKS[0].split()) and not _mixture(packages):
        return f"The OpenMMLab stack is incomplete. Install what is missing of one of these:\n{_either_stack()}"
    needed = []
    with suppress(metadata.PackageNotFoundError):  # a checkout can run without being installed
        lines = map(Requirement, metadata.requires("mmseg-tapadl") or [])
        needed = [canonicalize_name(line.name) for line in lines if line.marker is None]
    # OpenCV goes by several names, and its import has a message of its own.
    absent = [name for name in needed if not (name in packages or _STACK.fullmatch(name) or "opencv" in name)]
    return f"Required packages are missing. Install them:\n  pip install {' '.join(absent)}" if absent else None


def _stack_parts(packages: Mapping[str, str]) -> dict[str, str]:
    return {name: match["part"] for name in sorted(packages) if (match := _STACK.fullmatch(name))}


def _either_stack() -> str:
    return "\n".join(f"  pip install {stack}" for stack in STACKS)
