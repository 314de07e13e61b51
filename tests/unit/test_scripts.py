"""A loaded script defines each shared function that it calls. Lua would notice only when the call ran."""

import re
from pathlib import Path

import pytest

from tailrace_shared.streams import scripts

FOLDER = Path(scripts.__file__).parent
SOURCES = {str(path.relative_to(FOLDER).with_suffix("")): path.read_text() for path in FOLDER.rglob("*.lua")}
DEFINITION = re.compile(r"(?m)^local function (\w+)")
SHARED = {name for text in SOURCES.values() if not text.startswith("#!") for name in DEFINITION.findall(text)}


@pytest.mark.parametrize("name", sorted(name for name, text in SOURCES.items() if text.startswith("#!")))
def test_a_script_defines_the_shared_functions_that_it_calls(name):
    code = re.sub(r"'[^'\n]*'|--.*", "", scripts.load_script(name).text.decode())
    defined = set(re.findall(r"local (?:function )?(\w+)", code))
    assert SHARED.intersection(re.findall(r"(?<![\w.:])(\w+)\(", code)) <= defined


def test_functions_that_only_unused_ones_call_are_dropped_too():
    defined = DEFINITION.findall(scripts.load_script("append/append").text.decode())
    assert "supersede" in defined
    assert not {"as_edited", "labels_for_edit"}.intersection(defined)
