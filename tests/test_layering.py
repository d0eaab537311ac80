"""A folder imports only from the rows below its own."""

import ast
import subprocess
import sys
from pathlib import Path

import mmseg_tapadl

ROWS = [
    {"cli"},
    {"workflows"},
    {"evaluation", "analysis"},
    {"benchmarks", "pseudo_labels"},
    {"attacks"},
    {"engine", "inference"},
    {"checks"},
    {"models", "datasets"},
    {"attach", "checkpoints", "augment"},
    {"layers"},
    {"ops", "corruptions", "compat", "outputs", "plotting"},
    {"config"},
    {"files", "description", "devices", "text"},
    {"commands", "ranks"},
    {"errors", "version"},
]
DEPTH = {name: depth for depth, row in enumerate(ROWS) for name in row}
PACKAGE = Path(mmseg_tapadl.__file__).parent


def imports():
    """Each file, the folder that it lies in, and a module that it imports."""
    for path in PACKAGE.rglob("*.py"):
        folder = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if folder in DEPTH else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, folder, (start + alias.name).split(".")) for alias in node.names)


def test_every_folder_has_a_row():
    names = {path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()}
    assert names - {"__init__", "__main__", "configs"} == DEPTH.keys()


def test_imports_point_down():
    ours = [
        (path, folder, module[1]) for path, folder, module in imports() if module[0] == "mmseg_tapadl" and module[1:]
    ]
    assert [(path.name, to) for path, folder, to in ours if to != folder and DEPTH.get(to, 0) <= DEPTH[folder]] == []


def test_the_method_itself_needs_only_torch():
    used = {module[0] for _, folder, module in imports() if folder in ("ops", "layers", "attach")}
    assert used - sys.stdlib_module_names <= {"torch", "triton", "mmseg_tapadl"}


def test_importing_is_silent_and_leaves_mmpretrains_models_alone():
    """Where MMDetection is installed, MMSegmentation imports it, and it imports them."""
    code = "import mmseg_tapadl, sys; assert 'mmpretrain.models' not in sys.modules or 'mmdet' in sys.modules"
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    said = (finished.stdout + finished.stderr).replace("Could not import OneDL\n", "")  # onedl-mmsegmentation's own
    assert (finished.returncode, said) == (0, "")
