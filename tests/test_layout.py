import ast
import subprocess
import sys
import tomllib

import pytest
from support import ROOT

MAY_IMPORT = {
    "protocol": {"protocol"},
    "models": {"models"},
    "nodes": {"protocol", "models", "nodes"},
    "launch": {"protocol", "models", "nodes", "launch"},
}


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would escape this check"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_the_folders_below_it(folder):
    names = {n for file in (ROOT / folder).rglob("*.py") for n in imported(file.read_text())}
    ours = {[*name.split("."), ""][1] for name in names if name.split(".")[0] == "lipbus"}
    assert folder in ours
    assert ours <= MAY_IMPORT[folder]


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(("lipbus", *file.parent.relative_to(ROOT).parts)).replace("lipbus.app", "lipbus")
        for folder in ("app", *MAY_IMPORT)
        for file in (ROOT / folder).rglob("*.py")
    }
    assert found == set(listed)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("lipbus.cli", "numpy"),
        ("lipbus.console.graphs", "scipy"),
        ("lipbus.api.recognizer", "scipy"),
    ],
)
def test_heavy_libraries_are_not_loaded_before_they_are_needed(module, heavy):
    code = f"import sys, {module}; sys.exit({heavy!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
