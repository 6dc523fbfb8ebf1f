"""Base forms. Actions hold the rules, and their errors are shown beside the fields."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from django import forms
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, QueryDict
from django.utils.html import format_html
from pydantic.alias_generators import to_snake

from oktivo.connections.encryption import digest
from oktivo.core.errors import Conflict, Invalid
from oktivo.core.jsonvalue import Json, JsonObject, json_text, parse_object
from oktivo.web.pages.labels import name_field, reword
from oktivo.web.pages.rows import Rows

_OVERTAKEN = "Someone else changed this while you were editing. Save again to replace their change"
# Each field makes its own copy of a widget.
SWITCH = forms.CheckboxInput({"class": "switch", "role": "switch"})


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class Form(forms.Form):
    # Maps an error's field to a form field, where that isn't simply its snake case.
    error_fields: ClassVar[dict[str, str]] = {}


class EditForm(Form):
    """Saves only what was changed in it. Its `initial` values must be those stored just now.

    A field that was left alone takes the stored value, in case someone else has changed that.
    One that both changed is refused once.
    """

    # A digest of each field as the page showed it.
    shown = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: QueryDict | None = None, **kwargs: Any) -> None:
        super().__init__(None if data is None else data.copy(), **kwargs)
        self.fields["shown"].initial = lambda: json_text(self.describe_stored())
        # The fields that were changed here, and those that someone else has changed meanwhile.
        self.edited, self.stale = set[str](), set[str]()

    def describe_stored(self) -> JsonObject:
        return {
            name: self._digest(name, self.get_initial_for_field(field, name))
            for name, field in self.fields.items()
            if name != "shown" and not field.disabled
        }

    def read_shown(self) -> JsonObject:
        with suppress(Invalid):
            return parse_object(self["shown"].data or "")
        return {}

    def full_clean(self) -> None:
        overtaken = self._merge() if self.is_bound else []
        super().full_clean()
        for name in overtaken:
            self.add_error(name, _OVERTAKEN)

    def _merge(self) -> list[str]:
        stored, overtaken = self.describe_stored(), []
        shown = stored | self.read_shown()
        for name in stored.keys() & self.fields.keys():
            sent = self._digest(name, self[name].data)
            if stored[name] != shown[name]:
                self.stale.add(name)
            if sent != shown[name]:
                self.edited.add(name)
                if stored[name] not in (sent, shown[name]):
                    overtaken.append(name)
            elif isinstance(self.fields[name].widget, Rows):
                # Rows stay as they were sent, so their form must look at `edited`.
                stored[name] = shown[name]
            elif name in self.stale:
                self._put(name, self[name].initial)
        self._put("shown", json_text(stored))
        return overtaken

    def _put(self, name: str, value: Json) -> None:
        assert isinstance(self.data, QueryDict)
        values = value if isinstance(value, list) else [value]
        self.data.setlist(self.add_prefix(name), ["" if v is None else str(v) for v in values])

    def _digest(self, name: str, value: Json) -> str:
        """A hash that is equal for a stored value and for the browser's copy of it."""
        widget = self.fields[name].widget
        if isinstance(widget, forms.CheckboxInput):
            value = bool(value)
        is_line = isinstance(widget, forms.TextInput | forms.URLInput)
        return digest(_as_sent(value, "" if is_line else "\n"))[:16]


class SecretField(forms.CharField):
    """Never written back into a page. With `is_set`, it shows as "Set", with Replace."""

    def __init__(self, *, is_set: bool = False, **kwargs: Any) -> None:
        self.is_set = is_set
        widget = forms.PasswordInput({"autocomplete": "new-password"})
        super().__init__(required=False, widget=widget, **kwargs)


class AddressField(forms.CharField):
    """A URL, which people often type without its scheme."""

    def to_python(self, value: Any) -> str:
        return with_https(super().to_python(value) or "")


def with_https(address: str) -> str:
    """A bare host is taken as https. A lone word is more likely a slip than a host."""
    has_host = re.match(r"localhost\b|[^/]*[.:{]", address)
    is_bare = has_host and not re.match(r"(?i:https?):|[\w+.-]+://", address)
    return f"https://{address}" if is_bare else address


def described(label: str, text: str) -> str:
    """A choice's label with a line of explanation, for radio cards and checkbox lists."""
    return format_html("<span>{}<small>{}</small></span>", label, text)


def posted(request: HttpRequest) -> QueryDict | None:
    """The POST data for a form, or None, which leaves it unbound and so not valid."""
    return request.POST if request.method == "POST" else None


@contextmanager
def errors_onto(*targets: forms.BaseForm) -> Iterator[None]:
    """Puts a refusal beside its field, in whichever form has it, or atop the first form."""
    try:
        yield
    except (Invalid, Conflict) as refusal:
        if not refusal.errors:
            targets[0].add_error(None, reword(refusal.message))
        for path, problems in refusal.errors.items():
            form, name = _find_field(targets, path)
            for problem in problems:
                form.add_error(name, _explain(path, problem, form[name].label if name else ""))


def _explain(path: str, problem: str, label: object) -> str:
    """`label` is that of the field that it will stand beside, if there is one."""
    text = reword(problem)
    if problem != f"{path} is required":
        return text if label or not path else f"{name_field(path)}: {text}"
    is_general = text == problem or text.startswith("Fill in")
    return f"Fill in “{label or name_field(path)}”" if is_general else text


def _find_field(
    targets: tuple[forms.BaseForm, ...], path: str
) -> tuple[forms.BaseForm, str | None]:
    """`auth.tokenUrl` is `auth_token_url`, or `token_url` in a form with the prefix `auth`."""
    parts = path.replace("[", ".").split(".")
    for length in range(len(parts), 0, -1):
        start = ".".join(parts[:length])
        for form in targets:
            snake = "_".join(map(to_snake, start.removeprefix(f"{form.prefix}.").split(".")))
            if (name := getattr(form, "error_fields", {}).get(start, snake)) in form.fields:
                return form, name
    return targets[0], None


def _as_sent(value: Json, line_end: str) -> Json:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [_as_sent(item, line_end) for item in value]
    if isinstance(value, bool):
        return value
    return re.sub(r"\r\n?|\n", line_end, "" if value is None else str(value)).replace(
        "\0", "\ufffd"
    )
