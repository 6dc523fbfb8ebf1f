"""Reads the shell lines around a curl command, for its variables and its standard input."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from oktivo.core.errors import Invalid
from oktivo.core.importers.curl.quotes import BASH, Dialect, Expand, expand_text
from oktivo.core.limits import MAX_REQUEST_BYTES

_ASSIGNMENT = re.compile(
    r"(?:^|;|&&)[ \t]*+(?:\$ )?(?:export |set |\$(?:env:)?)?(\w++)(?:=| = )"
    r"""((?:'[^']*+'|"(?:[^"\\]|\\.)*+"|[^\s'";])++)(?=[ \t]*+(?:[\n;#]|&&))""",
    re.M,
)
_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*+(['"]?)(\w++)\2((?:[^\n\\]|\\.?)*+)\n?""", re.S)
_ECHO = re.compile(r"(?:^|[;$&])[ \t]*+echo (-n )?[ \t]*+", re.M)
_PIPE_TO_CURL = re.compile(r"[\s\\]*+\|[\s\\]*+curl(?:\.exe)?\Z")
_CAT_TO_CURL = re.compile(r"""\bcat +(<<-? ?['"]?\w++['"]?) *+\|\s*+curl\Z""")
_MOST_ASSIGNMENTS = 100


def read_variables(before: str, dialect: Dialect, on_unknown: Callable[[str], object]) -> Expand:
    """Fills in the variables that `before` sets, and leaves any other as it is written."""
    known: dict[str, tuple[str, list[str]]] = {}
    room = MAX_REQUEST_BYTES

    def fill(written: str, note: Callable[[str], object]) -> str:
        nonlocal room
        name = written.strip("${}%").removeprefix("env:")
        value, unknown = known.get(name, (written, [written]))
        if (room := room - len(value)) < 0:
            raise Invalid("With its variables filled in, the command is over 1 MB")
        for each in unknown:
            note(each)
        return value

    def assign(name: str, written: str) -> None:
        unknown: dict[str, None] = {}
        value, end = dialect.read_word(written, 0, lambda each: fill(each, unknown.setdefault))
        if end == len(written):
            known[name] = value, list(unknown)

    for found in islice(_ASSIGNMENT.finditer(before), _MOST_ASSIGNMENTS):
        # Such as `TOKEN=$(…)`, whose value only a shell could tell.
        with suppress(Invalid):
            assign(*found.groups())
    return lambda written: fill(written, on_unknown)


def read_echo(before: str, expand: Expand) -> str | None:
    """What `echo … | curl` pipes in."""
    for echo in list(_ECHO.finditer(before))[-1:]:
        if _PIPE_TO_CURL.search(before[-200:]):
            word, end = BASH.read_word(before, echo.end(), expand)
            if _PIPE_TO_CURL.match(before, end):
                return word if echo[1] else word + "\n"
    return None


def find_piped_document(before: str) -> str:
    """Returns the `<<EOF` of `cat <<EOF | curl`, so that it can be read as `curl <<EOF`."""
    found = _CAT_TO_CURL.search(before[-200:])
    return f" {found[1]}" if found else ""


def read_here_document(text: str, start: int, expand: Expand) -> tuple[str, str] | None:
    """The document that begins at `start`, and the rest of its command."""
    if not (found := _HERE_DOCUMENT.match(text, start)):
        return None
    strips_tabs, quote, mark, rest = found.groups()
    # Docs indent the closing mark, which a shell wouldn't find.
    body = re.split(rf"(?m)^[ \t]*+{mark}[ \t]*+$", text[found.end() :] + "\n", maxsplit=1)[0]
    if strips_tabs:
        body = re.sub(r"(?m)^\t++", "", body)
    return body if quote else expand_text(body, expand, escapable="$`\\\n"), rest
