"""nginx's regular expressions, which are PCRE, in Python's dialect."""

import re
import warnings

_CLASSES = {
    "alnum": "A-Za-z0-9",
    "alpha": "A-Za-z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
    "word": r"\w",
    "space": r"\s",
}
_PIECES = re.compile(
    r"""\\Q(?P<quoted>.*?)(?:\\E|\Z) | \\k[<{'](?P<reference>\w+)[>}'] | \\.
    | \(\?[<'](?P<group>[A-Za-z_]\w*)[>'] | (?P<set>\[\^?\]?(?:\[:\w+:\]|\\.|[^]])*\])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {r"\z": r"\Z", r"\Z": "$", r"\h": r"[ \t]"}


def translated(pcre: str, ignore_case: bool) -> str:
    """Fit to be part of a larger expression. Raises ValueError for what Python would read otherwise."""
    regex = _PIECES.sub(_piece, pcre)
    if flags := re.match(r"(\^?)\(\?([ims]+)\)", regex):
        regex = f"(?{flags[2]}:{flags[1]}{regex[flags.end() :]})"
    regex = f"(?i:{regex})" if ignore_case else regex
    try:
        with warnings.catch_warnings(action="error"):
            re.compile(f"(?:{regex})", re.ASCII)
    except (re.error, FutureWarning, OverflowError, RecursionError) as error:
        raise ValueError(f"Python cannot read its regular expression: {error}") from None
    return regex or "^"


def _piece(found: re.Match[str]) -> str:
    if found["quoted"] is not None:
        return re.escape(found["quoted"])
    if found["reference"]:
        return f"(?P={found['reference']})"
    if found["group"]:
        return f"(?P<{found['group']}>"
    if found["set"]:
        return "[" + re.sub(r"\[:(\w+):\]|\\.|\[", _in_set, found["set"][1:])
    return _ESCAPES.get(found[0], found[0])


def _in_set(found: re.Match[str]) -> str:
    if found[1] and found[1] not in _CLASSES:
        raise ValueError(f"Python has no class {found[0]}")
    return _CLASSES[found[1]] if found[1] else r"\[" if found[0] == "[" else found[0]


def literal_start(pcre: str, ignore_case: bool = False) -> str:
    """The text with which every match begins. It may be shorter than it could be, but never longer."""
    bare = re.sub(r"\\.|\[\^?\]?(?:\\.|[^]])*\]", "", pcre)
    while (shorter := re.sub(r"\([^()]*\)", "", bare)) != bare:
        bare = shorter
    found = re.match(r"\^?((?:(?:[\w/:@=,~-]|\\\W)(?![?*{]))*)", pcre)
    start = re.sub(r"\\(.)", r"\1", found[1]) if found and "|" not in bare else ""
    return re.split("[A-Za-z]", start)[0] if ignore_case else start
