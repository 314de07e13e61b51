"""The shape of `tests/`: its folders, the length of its files, and who may import whom."""

import ast
from importlib.util import resolve_name

import pytest

from tests.support import CHECKOUT

FOLDERS = {"unit", "contract", "system", "browser", "deploy", "chaos", "support"}
MOST_LINES = 300
FILES = sorted(path.relative_to(CHECKOUT) for path in (CHECKOUT / "tests").rglob("*.py"))


def imported_test_modules(source, package):
    """The test modules that `source` imports, as a module of `package`."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{parent}.{alias.name}" for alias in node.names]
    return [name for name in names if name.startswith("tests.") and ".test_" in name]


def test_each_test_is_in_one_of_the_seven_folders():
    assert {path.parts[1] for path in FILES} == FOLDERS | {"__init__.py", "conftest.py"}


def test_no_file_is_too_long():
    assert [path for path in FILES if len((CHECKOUT / path).read_bytes().splitlines()) > MOST_LINES] == []


def test_nothing_imports_a_test_module():
    """What two test modules share goes into a module beside them, or into `tests/support`."""
    found = {
        str(path): names
        for path in FILES
        if (names := imported_test_modules((CHECKOUT / path).read_bytes(), ".".join(path.parent.parts)))
    }
    assert found == {}


@pytest.mark.parametrize(
    "source",
    [
        "import tests.unit.test_other",
        "from tests.unit import test_other",
        "from . import test_other",
        "from .test_other import fixture",
        "def late():\n    from ..contract.test_other import fixture",
    ],
)
def test_each_way_to_import_a_test_module_is_noticed(source):
    assert imported_test_modules(source, "tests.unit")
