"""A pasted command's words, as bash, cmd or PowerShell would split them. Nothing is ever run."""

import re
from dataclasses import dataclass, field

from oktivo.core.errors import Invalid
from oktivo.core.importers.curl.quotes import BASH, CMD, POWERSHELL, Dialect, remove_carets
from oktivo.core.importers.curl.script import (
    find_piped_document,
    read_echo,
    read_here_document,
    read_variables,
)

_CURL = r"curl(?:\.exe)?(?=[\s\\^]|$)"
_PROMPT = r"(?:[^#\s][^\n]{0,200}?)?[$%>#❯➜][ \t]*+"
# Patterns for the command's start, surest first, since prose and comments mention curl too.
_STARTS = [
    re.compile(rf"^[^\S\n]*+{_CURL}", re.M),
    re.compile(rf"^[^\S\n]*+(?!#){_PROMPT}{_CURL}", re.M),
    re.compile(rf"^(?![ \t]*+#)[^\n]*?(?<![\w.-]){_CURL}", re.M | re.I),
    re.compile(rf"^[ \t]*+#[ \t]*+{_CURL}", re.M),
]
_ANOTHER = re.compile(rf"(?:^|[;&$])[ \t]*+{_CURL}", re.M)
_NOT_CURL = re.compile(r"\bInvoke-(?:WebRequest|RestMethod)\b|\bcurl +-(?:Uri|Method)\b", re.I)
_DIALECT_SIGN = re.compile(
    r"""'[^']*+'?|"(?:[^"\\]|\\.)*+"?|(?P<cmd>\^(?:"|[ \t]*+\n))"""
    r"""|(?P<powershell>\s`[ \t]*+\n)|(?P<bash>\\[ \t]*+\n)""",
    re.S,
)
_CMD_HABIT = re.compile(r' "[{\[]++""\w| "\^[{\[]|\^%\^|%[A-Z_]{3,}+%')
# Between words. A line that starts with an option continues, even if its backslash was lost.
_GAP = re.compile(
    r"(?:[^\S\n]|[\u200b\ufeff]|#[^\n]*+|[\\`][ \t]*+(?:\n\s*+|$)|\\[ \t]|\\(?=--?[A-Za-z])"
    r"|\n\s*+(?=--?[A-Za-z]|#)|[0-9&]?>>?(?:&[0-9]|[ \t]*+[^\s|;&]++)|--%)++"
)
_END = re.compile(r"[\n|;&)]|`+\s*+$|$")
_NEXT_LINE = re.compile(r"""\n\s*+(?=(['"]?https?://)|['"])""")
_HERE_STRING = re.compile(r"<<<[ \t]*+(?=\S)")
_DASHES = re.compile(r"^(?:[–—−]-?|-[–—−])(?=[A-Za-z])")


@dataclass(slots=True)
class ShellCommand:
    words: list[str] = field(default_factory=list)
    # The command's standard input, from a here-document, a here-string or an echo.
    stdin: str | None = None
    # Shell variables that the paste gives no value, and that stay in the words as written.
    variables: dict[str, None] = field(default_factory=dict)
    is_one_of_several: bool = False


def split_command(pasted: str) -> ShellCommand:
    """The words after `curl`. Raises `Invalid`, naming the cause."""
    text = re.sub(r"\r\n?", "\n", pasted.removeprefix("\ufeff")).strip()
    # A terminal shows a prompt before each continued line.
    text = re.sub(r"(?<=[\\^`]\n)(?:>>?|More\?) (?= *+(?:-|.?http))", "", text)
    start = next(filter(None, (pattern.search(text) for pattern in _STARTS)), None)
    if _NOT_CURL.search(text[: start.end() + 10] if start else text):
        raise Invalid("This is a PowerShell web request, not cURL: copy it as cURL instead")
    if not start:
        raise Invalid("Paste a command that starts with curl")
    before, text = text[: start.end()], text[start.end() :]
    dialect = _detect_dialect(before, text)
    if dialect is CMD:
        text = remove_carets(text)
    command = ShellCommand()
    expand = read_variables(before, dialect, command.variables.setdefault)
    command.stdin = read_echo(before, expand)
    text, position = find_piped_document(before) + text, 0
    while True:
        if gap := _GAP.match(text, position):
            position = gap.end()
        if (line := _NEXT_LINE.match(text, position)) and _continues(command.words, bool(line[1])):
            position = line.end()
        if _END.match(text, position):
            break
        if here_string := _HERE_STRING.match(text, position):
            word, position = dialect.read_word(text, here_string.end(), expand)
            command.stdin = word + "\n"
        elif command.stdin is None and (here := read_here_document(text, position, expand)):
            (command.stdin, text), position = here, 0
        else:
            word, position = dialect.read_word(text, position, expand)
            command.words.append(word)
    command.is_one_of_several = bool(_ANOTHER.search(text, position))
    return command


def straighten_option(word: str) -> str:
    """Word processors turn the hyphens of `--data` and `-H` into a dash."""
    name = _DASHES.sub("", word)
    if name == word:
        return word
    return f"--{name}" if re.match(r"[a-z]{3}", name) else f"-{name}"


def _detect_dialect(before: str, text: str) -> Dialect:
    for sign in _DIALECT_SIGN.finditer(text):
        if sign.lastgroup:
            return {"cmd": CMD, "powershell": POWERSHELL, "bash": BASH}[sign.lastgroup]
    prompt = before.rpartition("\n")[2].lstrip()
    if prompt.startswith("PS ") or (prompt.endswith(".exe") and '`"' in text):
        return POWERSHELL
    looks_like_cmd = "'" not in text and _CMD_HABIT.search(text)
    return CMD if prompt[1:3] == ":\\" or looks_like_cmd else BASH


def _continues(words: list[str], is_url: bool) -> bool:
    """Whether the next line is the command's URL or an option's value, despite a lost backslash."""
    if words and words[-1].startswith("-") and not is_url:
        return True
    return is_url and not any(word.startswith("http") for word in words)
