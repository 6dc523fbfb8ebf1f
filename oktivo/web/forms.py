"""Forms present fields. The rules are the actions', and their refusals land beside the field."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from django import forms
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest, QueryDict
from django.utils.html import format_html
from pydantic.alias_generators import to_snake

from oktivo.core.errors import Conflict, Invalid


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class Form(forms.Form):
    # For a refusal's field whose name here isn't simply its snake case.
    error_fields: ClassVar[dict[str, str]] = {}


class SecretField(forms.CharField):
    """Never written back into a page. With `is_set`, it shows as "Set", with Replace."""

    def __init__(self, *, is_set: bool = False, **kwargs: Any) -> None:
        self.is_set = is_set
        widget = forms.PasswordInput({"autocomplete": "new-password"})
        super().__init__(required=False, widget=widget, **kwargs)


def described(label: str, text: str) -> str:
    """A choice's label with a line of explanation, for radio cards and checkbox lists."""
    return format_html("<span>{}<small>{}</small></span>", label, text)


def posted(request: HttpRequest) -> QueryDict | None:
    """A form's data: None leaves it unbound, and so not valid."""
    return request.POST if request.method == "POST" else None


@contextmanager
def errors_onto(*targets: forms.BaseForm) -> Iterator[None]:
    """Puts a refusal beside its field, in whichever form has it, or atop the first form."""
    try:
        yield
    except (Invalid, Conflict) as refusal:
        if not refusal.errors:
            targets[0].add_error(None, refusal.message)
        for path, problems in refusal.errors.items():
            form, name = _find_field(targets, path)
            for problem in problems:
                is_clear = name or path in problem
                form.add_error(name, problem if is_clear else f"{path}: {problem}")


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
