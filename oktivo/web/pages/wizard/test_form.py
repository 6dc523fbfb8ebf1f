"""A test's form, made from a tool's parameters and the server values that its request uses."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from django import forms
from django.db.models import prefetch_related_objects
from django.http import QueryDict

from agents_app.models import Agent
from oktivo.core.checks import placeholders_of
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, as_text, parse_json, put_at
from oktivo.core.replies import ReplyShaper
from oktivo.core.schema import types_of
from oktivo.core.spec import ToolSpec
from oktivo.core.speech import TYPES
from oktivo.web.pages.forms import Form, SecretField
from tools_app.runtime import Trial

_PREFIX = "test"

_TEST_INPUT_KEYS = {
    "argument": "arguments",
    "variable": "variables",
    "user": "user",
    "saved": "saved",
}
_SECRET = "user.auth_token"
_HINTS = {"date": "2030-01-31", "date-time": "2030-01-31T14:30:00Z", "email": "ana@example.com"}
# The keys of a list's second item end in "#2", and so on.
_ITEM_MARK = re.compile(r"#[0-9]{1,4}$")


@dataclass(frozen=True, slots=True)
class Part:
    """One input, or a group: the inputs of each of its items, and the one that takes it whole."""

    field: forms.BoundField
    items: Sequence[Sequence[forms.BoundField]] = ()
    title: str = ""
    description: str = ""
    is_list: bool = False


class ToolTestForm(Form):
    prefix = _PREFIX

    def __init__(self, spec: ToolSpec, entered: Mapping[str, str], agents: Sequence[Agent]) -> None:
        # A test must not run as an agent that is no longer among the choices.
        ids = [agent.id for agent in agents]
        # A test really sends, so which customer it is for is never guessed.
        spans_customers = len({agent.customer_id for agent in agents}) > 1
        usual = "" if spans_customers else next(iter(ids), "")
        agent_id = entered.get("agent") if entered.get("agent") in ids else usual
        self.entered = {**_list_examples(spec), **entered, "agent": agent_id or ""}
        shown = {self.add_prefix(k): v for k, v in self.entered.items() if k != _SECRET}
        super().__init__(shown, use_required_attribute=False)
        self.spec = spec
        required = spec.parameter_schema.get("required", ())
        for name, rules in spec.parameters.items():
            key, is_required = f"argument.{name}", name in required
            self.fields[key] = _ask_argument(name, rules, is_required)
            if group := _group_of(rules):
                self.fields[key].label = f"{name}, as JSON"
                self.fields[key].help_text = "This is sent in place of the fields above."
                for mark in self._list_marks(name):
                    for path, field in _ask_fields("", group, is_required):
                        self.fields[f"{key}.{path}{mark}"] = field
        for each in (*placeholders_of(spec), *ReplyShaper(spec).placeholders):
            if each.source == "user" and each.path[0] == "creds":
                self.fields["user.id"] = _ask_server_value("user.id", "user")
            elif each.name == _SECRET:
                self.fields[_SECRET] = SecretField(label=_SECRET, is_set=bool(entered.get(_SECRET)))
            elif each.source in ("variable", "user", "saved"):
                key = ".".join((each.source, *each.path))
                self.fields[key] = _ask_server_value(each.name, each.source)
        if agents[1:]:
            choices = [(agent.id, agent.name) for agent in agents]
            if spans_customers:
                prefetch_related_objects(agents, "customer")
                ordered = sorted(agents, key=lambda agent: (agent.customer.name, agent.name))
                named = [(agent.id, f"{agent.name} · {agent.customer.name}") for agent in ordered]
                choices = [("", "Choose an agent"), *named]
            self.fields["agent"] = forms.ChoiceField(
                label="Test as", choices=choices, required=False
            )

    def arrange(self) -> list[Part]:
        required, parts = self.spec.parameter_schema.get("required", ()), []
        for key in self.fields:
            source, _, name = key.partition(".")
            rules = self.spec.parameters.get(name) if source == "argument" else None
            if rules and (group := _group_of(rules)):
                paths = [path for path, _ in _ask_fields("", group, False)]
                marks = self._list_marks(name)
                items = [[self[f"{key}.{path}{mark}"] for path in paths] for mark in marks]
                title, about = _label(name, name in required), rules.get("description", "")
                parts.append(Part(self[key], items, title, about, is_list=group is not rules))
            elif source != "argument" or rules is not None:
                parts.append(Part(self[key]))
        return parts

    def to_test_input(self) -> Trial | None:
        """None when a value can't be read, and then the form says why."""
        test_input: JsonObject = {"arguments": {}, "agentId": self.entered["agent"] or None}
        required = self.spec.parameter_schema.get("required", ())
        if "agent" in self.fields and not test_input["agentId"]:
            self.add_error("agent", "Choose the agent to test as")
        elif self.spec.uses_slot and not test_input["agentId"]:
            self.add_error(None, "Give the tool to an agent first: a test uses its connection")
        for key in [key for key in self.fields if key != "agent"]:
            source, *path = key.split(".")
            if source == "argument" and path[1:]:
                continue
            value: Json = self.entered.get(key) or None
            try:
                if source == "argument":
                    rules = self.spec.parameters[path[0]]
                    value = self._read_parameter(key, rules, self._list_marks(path[0]))
                    if value is None and path[0] in required:
                        raise Invalid("Enter a value to test with")
            except Invalid as refusal:
                # An empty group's error belongs by its first input, not by the folded JSON.
                inputs = (each for each in self.fields if each.startswith(f"{key}."))
                self.add_error(key if self.entered.get(key) else next(inputs, key), refusal.message)
            if value is not None:
                put_at(test_input, (_TEST_INPUT_KEYS[source], *path), value)
        return None if self.errors else Trial.parse(test_input)

    def _list_marks(self, name: str) -> list[str]:
        """What ends the keys of each item: the first one, and any other that was filled in."""
        if _type_of(self.spec.parameters[name]) != "array":
            return [""]
        keys = [k for k, v in self.entered.items() if v and k.startswith(f"argument.{name}.")]
        marks = {found[0] for key in keys if (found := _ITEM_MARK.search(key))}
        return ["", *sorted(marks, key=lambda mark: int(mark[1:]))]

    def _read_parameter(self, key: str, rules: Json, marks: Sequence[str]) -> Json:
        """A group is made of its fields' inputs, unless it was written whole, as JSON."""
        entered = self.entered.get(key + marks[0], "")
        if entered.strip() or not (group := _group_of(rules)):
            return read_argument(rules, entered)
        items: list[Json] = []
        for mark in marks:
            read = {
                name: self._read_parameter(f"{key}.{name}", each, [mark])
                for name, each in group["properties"].items()
            }
            if filled := {name: value for name, value in read.items() if value is not None}:
                items.append(filled)
        return (items[0] if group is rules else items) if items else None


def require_warning(spec: ToolSpec, data: QueryDict) -> None:
    """A page drawn while the tool was a read has a Test button that doesn't ask first."""
    if data.get("do") == "test:unwarned" and spec.may_change_things:
        raise Invalid("Nothing was sent: this tool now changes something. Test again to go ahead")


def read_test_values(data: QueryDict) -> dict[str, str]:
    return {
        name.removeprefix(f"{_PREFIX}-"): value.replace("\r\n", "\n")
        for name, value in data.dict().items()
        if name.startswith(f"{_PREFIX}-") and isinstance(value, str)
        if value or name != f"{_PREFIX}-{_SECRET}"
    }


def read_argument(rules: Json, entered: str) -> Json:
    """None for an empty input. What doesn't fit its type is left for the call to refuse."""
    if not entered.strip():
        return None
    kind = _type_of(rules)
    allowed = rules.get("enum", ()) if isinstance(rules, dict) else ()
    if listed := [value for value in allowed if as_text(value) == entered]:
        return listed[0]
    # With no type in sight, the call's own check turns text into a declared number or boolean.
    is_text = kind == "string" or (isinstance(rules, dict) and "x-type" in rules)
    if is_text or not (kind or entered.lstrip().startswith(("[", "{"))):
        return entered
    if kind == "array" and not entered.lstrip().startswith("["):
        items = (read_argument(rules.get("items"), item.strip()) for item in entered.split(","))
        return [item for item in items if item is not None]
    try:
        return parse_json(entered)
    except Invalid:
        if kind in ("array", "object"):
            raise
        return entered


def _list_examples(spec: ToolSpec) -> dict[str, str]:
    """For each required parameter whose schema has an example or a default."""
    examples = {}
    for name in spec.parameter_schema.get("required", ()):
        rules = spec.parameters.get(name, {})
        offered = [*rules.get("examples", ()), rules.get("default")]
        if offered[0] is not None:
            examples[f"argument.{name}"] = as_text(offered[0])
    return examples


def _type_of(rules: Json) -> str:
    types = types_of(rules) if isinstance(rules, dict) else []
    return next((each for each in types if each != "null"), "")


def _group_of(rules: Json) -> JsonObject | None:
    """The schema of a group, or of each item in a list of groups, if its fields are known."""
    group = rules.get("items") if _type_of(rules) == "array" else rules
    fields = group.get("properties") if _type_of(group) == "object" else None
    is_plain = fields and all(
        not re.search("[.#]", name) and isinstance(each, dict) for name, each in fields.items()
    )
    return group if is_plain else None


def _ask_fields(
    start: str, group: JsonObject, is_required: bool
) -> Iterator[tuple[str, forms.Field]]:
    for name, rules in group["properties"].items():
        path, is_needed = start + name, is_required and name in group.get("required", ())
        if inner := _group_of(rules):
            yield from _ask_fields(f"{path}.", inner, is_needed)
        else:
            yield path, _ask_argument(path, rules, is_needed)


def _label(name: str, is_required: bool) -> str:
    return name if is_required else f"{name} (optional)"


def _ask_argument(name: str, rules: JsonObject, is_required: bool) -> forms.Field:
    kind = _type_of(rules)
    hint = {"array": "one, two", "object": "{}"}.get(kind) or _HINTS.get(rules.get("format", ""))
    if speech_type := TYPES.get(str(rules.get("x-type"))):
        hint = str(speech_type.example)
    widget: forms.Widget = forms.TextInput({"placeholder": hint or False})
    if allowed := rules.get("enum") or ([True, False] if kind == "boolean" else []):
        texts = [as_text(value) for value in allowed if value is not None]
        widget = forms.Select(choices=[("", "Choose…"), *zip(texts, texts, strict=True)])
    elif kind == "object" or (kind == "array" and _type_of(rules.get("items")) == "object"):
        example = "{}" if kind == "object" else "[{}]"
        widget = forms.Textarea({"rows": 3, "class": "mono", "placeholder": example})
    label, help_text = _label(name, is_required), rules.get("description", "")
    return forms.Field(label=label, help_text=help_text, widget=widget, required=False)


def _ask_server_value(name: str, source: str) -> forms.Field:
    help_text = {
        "variable": "A variable. Leave it empty to use the agent's own.",
        "user": "On a real call, this comes from the caller.",
        "saved": "On a real call, an earlier tool saved this.",
    }[source]
    return forms.Field(label=name, help_text=help_text, required=False)
