"""A pasted command's words, as bash, cmd or PowerShell would split them. Nothing is ever run."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from oktivo.core.errors import Invalid
from oktivo.core.importers.quoting import BASH, CMD, POWERSHELL, VARIABLE, Dialect, remove_carets
from oktivo.core.limits import MAX_REQUEST_BYTES

_CURL = r"curl(?:\.exe)?(?=[\s\\^]|$)"
_PROMPT = r"(?:[^#\s][^\n]{0,200}?)?[$%>#❯➜][ \t]*+"
# In order of trust: prose and comments mention curl too.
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
_ASSIGNMENT = re.compile(
    r"""^[ \t]*+(?:export |set |\$ ?)?(\w++) ?= ?(?:'([^'\n]*)'|"([^"$`\n]*)"|([^\s"'$`;]+))"""
    r"[ \t;]*+$",
    re.M,
)
# Between words. A line that starts with an option continues, even if its backslash was lost.
_GAP = re.compile(
    r"(?:[^\S\n]|[\u200b\ufeff]|#[^\n]*+|[\\`][ \t]*+(?:\n\s*+|$)|\\[ \t]|\\(?=--?[A-Za-z])"
    r"|\n\s*+(?=--?[A-Za-z]|#)|[0-9&]?>>?(?:&[0-9]|[ \t]*+[^\s|;&]++)|--%)++"
)
_END = re.compile(r"[\n|;&)]|`+\s*+$|$")
_HERE_DOCUMENT = re.compile(r"""<<-?[ \t]*+(['"]?)(\w++)\1([^\n]*+)\n""")
_DASHES = re.compile(r"^(?:[–—−]-?|-[–—−])(?=[A-Za-z])")


@dataclass(slots=True)
class Command:
    words: list[str] = field(default_factory=list)
    # The text of a here-document.
    stdin: str | None = None
    # Shell variables that the paste gives no value, and that stay in the words as written.
    variables: dict[str, None] = field(default_factory=dict)
    is_one_of_several: bool = False


def split_command(pasted: str) -> Command:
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
    command = Command()
    expand = _make_expander(before, command)
    position = 0
    while True:
        if gap := _GAP.match(text, position):
            position = gap.end()
        if _END.match(text, position):
            break
        if command.stdin is None and (here := _HERE_DOCUMENT.match(text, position)):
            body, _, _ = text[here.end() :].partition(f"\n{here[2]}")
            command.stdin = (body if here[1] else VARIABLE.sub(lambda m: expand(m[0]), body)) + "\n"
            text, position = here[3], 0
            continue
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
    looks_like_cmd = "'" not in text and re.search(r' "[{\[]++""\w|%[A-Z_]{3,}+%', text)
    return CMD if prompt[1:3] == ":\\" or looks_like_cmd else BASH


def _make_expander(before: str, command: Command) -> Callable[[str], str]:
    known = {name: "".join(value) for name, *value in _ASSIGNMENT.findall(before)}
    room = MAX_REQUEST_BYTES

    def expand(written: str) -> str:
        nonlocal room
        value = known.get(written.strip("${}%"))
        if value is None:
            command.variables[written] = None
            return written
        if (room := room - len(value)) < 0:
            raise Invalid("With its variables filled in, the command is over 1 MB")
        return value

    return expand
