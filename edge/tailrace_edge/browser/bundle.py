"""Joins the browser client's ES modules into the one file that an edge serves, so that nothing needs Node."""

import re
from pathlib import Path

_ENTRY = Path(__file__).with_name("client.js")
_IMPORT = re.compile(r'^import \{[\w\s,]+\} from "\./([\w/]+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def bundle() -> bytes:
    """Each module after those that it imports, all in one scope. Only the entry keeps its exports."""
    sources: dict[Path, str] = {}

    def add(module: Path) -> None:
        source = module.read_text("utf-8")
        for name in _IMPORT.findall(source):
            if module.parent / name not in sources:
                add(module.parent / name)
        source = _IMPORT.sub("", source)
        sources[module] = source if module == _ENTRY else _EXPORT.sub("", source)

    add(_ENTRY)
    return "\n".join(sources.values()).encode()
