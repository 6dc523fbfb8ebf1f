"""YAML read as the JSON that it stands for, in bounded time and depth.

PyYAML's own composer recurses in C, and its YAML 1.1 rules turn `no` into false and `2024-01-01`
into a date. So values are built here from its parser's events, by the rules of YAML 1.2.
"""

import re
from dataclasses import dataclass
from typing import NoReturn

import yaml

from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json
from oktivo.core.limits import MAX_JSON_DEPTH

_WORDS: dict[str, Json] = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
# With a leading zero, digits are a code and stay text.
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,99})(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_ALIAS_GROWTH = 10
_ALIAS_ALLOWANCE = 1_000_000

# The keys and indexes that lead to a value.
Place = tuple[str | int, ...]


@dataclass(slots=True)
class _Open:
    """A list or an object that is still being read."""

    value: Json
    anchor: str | None
    size_before: int
    place: Place = ()
    key: str | None = None


def parse_yaml(text: str | bytes, lines: dict[Place, int] | None = None) -> Json:
    """The first document. Raises `Invalid`, naming the place.

    Given `lines`, it notes each value's line there, and refuses what it would otherwise pass over:
    a repeated key, an unquoted `{{name}}`, a tag and a second document.
    """
    try:
        return _build(text, lines)
    except yaml.MarkedYAMLError as error:
        if (mark := error.problem_mark) is None:
            raise Invalid(f"Not valid YAML: {error.problem}") from None
        problem = _name_cause(text, mark.line, mark.column) or error.problem
        raise Invalid(f"Not valid YAML at line {mark.line + 1}: {problem}") from None
    except yaml.YAMLError as error:
        raise Invalid(f"Not valid YAML: {str(error).splitlines()[0]}") from None


def _name_cause(source: str | bytes, line: int, column: int) -> str:
    """The usual slips, which the parser describes only in its own terms."""
    text = source if isinstance(source, str) else source.decode("utf-8-sig", "replace")
    before, own = ["", *text.split("\n"), *[""] * (line + 1)][line : line + 2]
    if own[column : column + 1] == "\t":
        return "indent with spaces, not tabs"
    if own.startswith("```"):
        return "remove the ``` lines around it"
    if "\xa0" in before + own:
        return "replace the no-break spaces, here or in the line above, with plain ones"
    return ""


def _build(text: str | bytes, lines: dict[Place, int] | None) -> Json:
    root = _Open([], None, 0)
    stack = [root]
    anchors: dict[str | None, tuple[Json, int]] = {}
    # What the document would weigh with every alias written out.
    size, most = 0, len(text) * _ALIAS_GROWTH + _ALIAS_ALLOWANCE
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        place = _note_line(event, stack, lines) if lines is not None else ()
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + 1
            is_key = stack[-1].key is None and isinstance(stack[-1].value, dict)
            # In a file that is typed by hand, +14155550100 is a phone number.
            is_text = is_key or (lines is not None and event.value.startswith("+"))
            value = read_plain(event.value) if event.implicit[0] and not is_text else event.value
            anchors[event.anchor] = value, len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > MAX_JSON_DEPTH:
                raise Invalid(f"YAML may be nested {MAX_JSON_DEPTH} levels deep at most")
            is_object = isinstance(event, yaml.MappingStartEvent)
            stack.append(_Open({} if is_object else [], event.anchor, size, place))
            size += 1
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            value = closed.value
            anchors[closed.anchor] = value, size - closed.size_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise Invalid(f"The YAML alias *{event.anchor} is undefined, or holds itself")
            value, weight = anchors[event.anchor]
            if (size := size + weight) > most:
                raise Invalid("This YAML's aliases expand to far more than the file's own size")
        else:
            continue
        _add(stack[-1], value)
        if root.value and lines is None:
            break
    return root.value[0] if root.value else None


def _note_line(event: yaml.Event, stack: list[_Open], lines: dict[Place, int]) -> Place:
    """Returns the place of the value that the event starts."""
    if not isinstance(event, yaml.NodeEvent) or event.start_mark is None:
        return ()
    parent, line = stack[-1], event.start_mark.line + 1

    def refuse(problem: str) -> NoReturn:
        raise Invalid(f"Not valid YAML at line {line}: {problem}")

    if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
        refuse("put text that starts with ! in quotes")
    if len(stack) == 1:
        if parent.value and getattr(event, "value", None) != "":
            refuse("a second document starts here, and a file may hold only one")
        return ()
    if isinstance(parent.value, list):
        place = (*parent.place, len(parent.value))
    elif parent.key is not None:
        return (*parent.place, parent.key)
    elif not isinstance(event, yaml.ScalarEvent):
        refuse('put text that starts with { in quotes, as in "{{name}}"')
    elif (place := (*parent.place, event.value)) in lines and event.value != "<<":
        refuse(f"{event.value} is already given on line {lines[place]}")
    lines[place] = line
    return place


def _add(parent: _Open, value: Json) -> None:
    if isinstance(parent.value, list):
        parent.value.append(value)
    elif parent.key is None:
        # An unquoted `{{name}}` in an example reads as an object used as a key.
        parent.key = "" if isinstance(value, dict | list) else str(value)
    else:
        if parent.key != "<<":
            parent.value[parent.key] = value
        else:
            for merged in value if isinstance(value, list) else [value]:
                for key, item in merged.items() if isinstance(merged, dict) else ():
                    parent.value.setdefault(key, item)
        parent.key = None


def read_plain(text: str) -> Json:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number.lastindex else int(text)
    return _WORDS.get(text, text)
