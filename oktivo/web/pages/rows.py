"""A field that is a list of rows, which a person can add to and remove from."""

from typing import Any

from django import forms

Row = dict[str, str]


class Rows(forms.Widget):
    """The template names each cell `<field>_<column>`, and gets `context` too."""

    use_fieldset = True

    def __init__(self, template: str, *columns: str, **context: Any) -> None:
        super().__init__()
        self.template_name, self.columns, self.context = template, columns, context

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        return {**super().get_context(name, value, attrs), **self.context}

    def format_value(self, value: Any) -> Any:
        return value

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Row]:
        cells = (data.getlist(f"{name}_{column}") for column in self.columns)
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*cells, strict=False)]
