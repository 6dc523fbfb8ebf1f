"""How bash, cmd and PowerShell quote one word."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from oktivo.core.errors import Invalid

# Takes a shell variable as it is written, and returns the text to put in its place.
Expand = Callable[[str], str]

_VARIABLE = re.compile(r"\$(?:env:)?[A-Za-z_]\w*+|\$\{[A-Za-z_][^{}\s]{0,200}\}", re.ASCII)

_BROWSER_CARETS = re.compile(r'\^\\\^["\\]|\^%\^|"\^[{\[]|=\^\$')
_CARET = r"\^[ \t]*+\n(\n?)|\^(.)"
_CMD_VARIABLE = re.compile(r"%(?![0-9A-Fa-f]{2}(?![A-Z_]{2}))[A-Za-z_]\w{2,}+%", re.ASCII)
_CONTROLS = dict(zip("abefnrtv", "\a\b\x1b\f\n\r\t\v", strict=True))
_ANSI_ESCAPE = re.compile(
    r"((?:\\x[0-9a-fA-F]{1,2}|\\[0-3]?[0-7]{1,2})+)"
    r"|\\(u[0-9a-fA-F]{1,4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|\\(.)",
    re.S,
)
# A typographic quote closes only at a word's end, since it is also an apostrophe.
_TYPOGRAPHIC = r"""(?P<typographic>[“”„].*?[“”"](?=\s|$)|[‘’].*?[‘’'](?=\s|$))"""
# An & or ; inside a bare word is meant as part of a URL, though a shell would stop there.
_BARE = r"""(?P<bare>[^\s'"\\$`^|;&()“”„‘’]++|\([^\s()'"]*+\)|[&;](?=[^\s&])|[$^(]|(?<=\w)’)"""
# No shell takes OData's Guests('g4') unquoted, so it was typed as it is meant to be sent.
_KEY_IN_BRACKETS = r"""(?P<key>(?<=\w)\((?:[^\s()'"\\$]|'[^\s'$]*+')++\))"""
_SUBSTITUTION = r"(?P<substitution>\$\(|`(?=[^`]*+`)(?!`))"
_CLOSING_BRACKET = re.compile(r"(?P<bare>\))")
_OPEN = r"""(?P<open>\$?['"“”„]|‘|(?<!\w)’)"""


@dataclass(frozen=True, slots=True)
class Dialect:
    # Each alternative is a named group, which `unquote` is given with its text.
    piece: re.Pattern[str]
    unquote: Callable[[str, str, Expand], str]

    def read_word(self, text: str, start: int, expand: Expand) -> tuple[str, int]:
        """The word at `start`, and where it ends."""
        pieces, position, unclosed = [], start, 0
        # A bare ) ends the command, unless it closes a bracket that this word opened.
        while found := self.piece.match(text, position) or (
            unclosed > 0 and _CLOSING_BRACKET.match(text, position)
        ):
            kind, written = found.lastgroup or "", found[0]
            if kind in ("bare", "escaped"):
                unclosed += written.count("(") - written.count(")")
            if kind in ("open", "open_here"):
                raise Invalid(
                    f"Unbalanced quote: a {written.strip()[-1]} is never closed. "
                    "Inside single quotes, write an apostrophe as '\\''"
                )
            if kind == "substitution":
                raise _refuse_substitution()
            is_plain = kind == "typographic"
            pieces.append(written[1:-1] if is_plain else self.unquote(kind, written, expand))
            position = found.end()
        return ("".join(pieces), position) if pieces else (text[start], start + 1)


def remove_carets(text: str) -> str:
    """Removes cmd's ^ escapes, as cmd does before a program sees the line."""

    def remove(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return re.sub(r"\^[ \t]*+\n", "", found[0])
        # Of two line breaks, the second is kept.
        return found[1] or found[2] or ""

    if not _BROWSER_CARETS.search(text):
        return re.sub(rf'"(?:[^"\\]|\\.)*+"?|{_CARET}', remove, text, flags=re.S)
    # Browsers escape inside quotes too, and double every backslash, not only those before a
    # quote. Read as cmd would, their JSON is no longer what the page sent.
    text = re.sub(r'((?:\^\\)++)(\^")?', _halve_backslashes, text)
    return re.sub(_CARET, remove, text, flags=re.S)


def expand_text(text: str, expand: Expand, *, escapable: str) -> str:
    """Expands variables and escapes as bash does in double quotes, or in a here-document."""

    def replace(found: re.Match[str]) -> str:
        if found[0] in ("$(", "`"):
            raise _refuse_substitution()
        return found[1].strip("\n") if found[1] else expand(found[0])

    special = rf"\\([{re.escape(escapable)}])|\$\(|`|{_VARIABLE.pattern}"
    return re.sub(special, replace, text, flags=re.ASCII)


def _halve_backslashes(found: re.Match[str]) -> str:
    count = len(found[1]) // 2
    return found[0] if found[2] or count % 2 else found[1][:count]


def _refuse_substitution() -> Invalid:
    return Invalid(
        "Command substitution, $(…) or `…`, is never run: put the command's output in its place"
    )


def _unquote_bash(kind: str, text: str, expand: Expand) -> str:
    match kind:
        case "single":
            return text[1:-1]
        case "ansi":
            return _decode_ansi(text[2:-1])
        case "double":
            return expand_text(text.removeprefix("$")[1:-1], expand, escapable='$`"\\\n')
        case "escaped":
            return text[1:].strip("\n")
        case "variable":
            return expand(text)
    return text


def _decode_ansi(text: str) -> str:
    def replace(found: re.Match[str]) -> str:
        numbers, point, letter = found.groups()
        if point:
            return chr(int(point[1:], 16))
        if letter:
            return letter if letter in "\\'\"?" else _CONTROLS.get(letter, found[0])
        data = bytes(int(n[1:], 16) if n[0] == "x" else int(n, 8) for n in numbers.split("\\")[1:])
        try:
            return data.decode()
        except UnicodeDecodeError:  # Firefox writes é as \xe9
            return data.decode("latin-1")

    # Browsers write an emoji as its two UTF-16 halves.
    halves = _ANSI_ESCAPE.sub(replace, text).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "replace")


def _unquote_cmd(kind: str, text: str, expand: Expand) -> str:
    if kind == "single":
        return text[1:-1]
    if kind == "double":
        # Backslashes are doubled only before a quote, the closing one included.
        text = re.sub(r'(\\++)("?)|""', _unescape_cmd, text[1:])
        text = text.removesuffix('"')
    elif kind == "escaped":
        text = text[1:]
    return _CMD_VARIABLE.sub(lambda found: expand(found[0]), text)


def _unescape_cmd(found: re.Match[str]) -> str:
    if not found[1]:
        return '"'
    return found[1][: len(found[1]) // 2] + '"' if found[2] else found[1]


def _unquote_powershell(kind: str, text: str, expand: Expand) -> str:
    def replace(found: re.Match[str]) -> str:
        if found[0] == "$(":
            raise _refuse_substitution()
        if found[0].startswith("$"):
            return expand(found[0])
        return _CONTROLS.get(found[0][-1], found[0][-1])

    match kind:
        case "here":
            return text[3:-3]
        case "single":
            return text[1:-1].replace("''", "'")
        case "double":
            return re.sub(rf'\\?`"|`.|""|\\"|\$\(|{_VARIABLE.pattern}', replace, text[1:-1])
        case "variable":
            return expand(text)
    return text


def _compile(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.S)


BASH = Dialect(
    _compile(
        r"(?P<single>'[^']*+')",
        r"(?P<ansi>\$'(?:[^'\\]|\\.)*+')",
        r'(?P<double>\$?"(?:[^"\\]|\\.)*+")',
        r"(?P<escaped>\\(?![ \t]++\n|\n--?[A-Za-z]).)",
        rf"(?P<variable>(?a:{_VARIABLE.pattern}))",
        r"(?<!\w)" + _TYPOGRAPHIC,
        _SUBSTITUTION,
        _OPEN,
        _KEY_IN_BRACKETS,
        _BARE,
    ),
    _unquote_bash,
)
CMD = Dialect(
    _compile(
        r"(?P<single>(?<!\S)'[^']*+')",
        r'(?P<double>"(?:[^"\\]|\\.|"")*+")',
        r'(?P<escaped>\\")',
        _TYPOGRAPHIC,
        r'(?P<open>["“”„‘’])',
        r'(?P<bare>[^\s"\\]++|\\)',
    ),
    _unquote_cmd,
)
POWERSHELL = Dialect(
    _compile(
        r"""(?P<here>@'\n.*?\n'@|@"\n.*?\n"@)""",
        r"""(?P<open_here>@['"]\n)""",
        r"(?P<single>'(?:[^']|'')*+')",
        r'(?P<double>"(?:[^"`\\]|`.|""|\\"?)*+")',
        rf"(?P<variable>(?a:{_VARIABLE.pattern}))",
        r"(?P<substitution>\$\()",
        _TYPOGRAPHIC,
        _OPEN,
        _KEY_IN_BRACKETS,
        _BARE,
        r"(?P<backslash>\\)",
    ),
    _unquote_powershell,
)
