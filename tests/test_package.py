"""The package as a whole: its layers, its public names, its dependencies and its wheel."""

import ast
import pkgutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

import hateful_memes

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "hateful_memes"

# Each may import only those before it.
LAYERS = [
    *("models", "runtime", "data", "evaluation", "auto", "starter", "checkpoint", "features", "inference"),
    *("explanations", "memory", "training", "systems", "hub", "workflows", "app", "cli", "__main__"),
]

# What the docs of a release have shown. Add to these, and take nothing away.
RELEASED_NAMES = {
    "hateful_memes": [
        *("METRIC_PATH", "UserError", "add_to_memory", "benchmark", "ensemble", "explain", "explanation_page"),
        *("list_memory", "load_memes", "pipeline", "push", "remove_from_memory", "score", "train"),
    ],
    "hateful_memes.app.server": ["serve"],
    "hateful_memes.auto": [],
    "hateful_memes.models.captions": ["DEFAULT_CAPTIONER", "Captioner"],
    "hateful_memes.models.images": ["read_frames"],
    "hateful_memes.models.ocr": ["read_text"],
}


def imports_in(file):
    """The dotted names that a file imports by their full names."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_flow_one_way():
    against_the_flow = []
    # Checkpoints know the starter by name, and on first use it is assembled as a checkpoint.
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "starter" / "assembly.py"}:
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = [] if layer == "models" else ["__version__", *LAYERS[: LAYERS.index(layer) + 1]]
        own = [name for name in imports_in(file) if name.startswith("hateful_memes.")]
        against_the_flow += [f"{file} imports {name}" for name in own if name.split(".")[1] not in allowed]
    assert against_the_flow == []


@pytest.mark.parametrize("module", RELEASED_NAMES)
def test_released_names_still_import(module):
    imported = pkgutil.resolve_name(module)
    assert [name for name in RELEASED_NAMES[module] if not hasattr(imported, name)] == []


def test_importing_the_package_is_light():
    code = "import hateful_memes, sys; assert not {'torch', 'numpy', 'transformers'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert all(getattr(hateful_memes, name) for name in hateful_memes.__all__)


def test_a_checkpoint_asks_for_the_versions_that_the_package_does():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    asked = (PACKAGE / "checkpoint" / "endpoint" / "requirements.txt").read_text().split()
    # An endpoint comes with a torchvision, which pip would leave behind when it upgrades torch.
    assert [line.partition(">")[0] for line in asked if line not in required] == ["torchvision"]


def test_the_wheel_is_whole_and_runs(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(installed := tmp_path / "installed")

    def files_in(folder):
        files = (file.relative_to(folder) for file in folder.rglob("[!.]*") if file.is_file())
        return {file for file in files if "__pycache__" not in file.parts}

    cards = {"model_cards" / file for file in files_in(ROOT / "model_cards")}
    assert files_in(installed / "hateful_memes") == files_in(PACKAGE) | cards

    def run(*arguments):
        command = [sys.executable, "-m", "hateful_memes", *arguments]
        return subprocess.check_output(command, cwd=installed, text=True).strip()

    assert run("--version") == f"hateful-memes {Path(wheel).name.split('-')[1]}"
    run("export", ROOT / "tests" / "stored" / "format-1" / "imgbert", "--output-dir", tmp_path / "model")
    assert "ImgBERT" in (tmp_path / "model" / "README.md").read_text(encoding="utf-8")
