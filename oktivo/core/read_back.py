"""A tool's `readBack`: the line that the caller hears before the call runs."""

import re
from collections.abc import Callable
from dataclasses import replace

from oktivo.core.errors import Invalid, as_field_error
from oktivo.core.jsonvalue import Json
from oktivo.core.placeholders import ABSENT, PLACEHOLDER, Placeholder, TemplateParser, Values
from oktivo.core.redaction import MASK
from oktivo.core.request import FixedParams
from oktivo.core.spec import ToolSpec
from oktivo.core.speech.filters import parse_filters

_BRACES = re.compile(r"\$?\{+[^{}]{0,80}\}*|\}+")
_SPACE_BEFORE_STOP = re.compile(r" +(?=[.,](?: |$))")


class ReadBackLine:
    """Raises `Invalid` for a line that can't be said."""

    def __init__(self, spec: ToolSpec) -> None:
        self._text, self._fixed = spec.read_back, FixedParams(spec)
        if stray := _BRACES.search(PLACEHOLDER.sub("…", spec.read_back)):
            problem = (
                f"{stray[0]} isn't a placeholder, so it would be said as it is. Write {{{{name}}}}"
            )
            raise Invalid.about("readBack", problem)
        parser = TemplateParser(spec.parameters, spec.fixed_params, spec.parameter_schema)
        with as_field_error("readBack"):
            written = parser.parse(self._text)
        self._parts = [each if isinstance(each, str) else _spoken(each) for each in written.parts]
        self.placeholders = tuple(self._fixed.trace(list(written.placeholders), set()))
        if secret := next((each for each in self.placeholders if each.is_secret), None):
            raise Invalid.about("readBack", f"{secret} is a secret, so it can't be read out")
        # Any other name is a variable, and linking warns if the agent lacks it.
        parameters = {_fold(name): name for name in spec.parameters}
        for each in written.placeholders:
            if each.source == "variable" and (meant := parameters.get(_fold(each.name))):
                raise Invalid.about("readBack", f"{each} isn't a parameter. Write {{{{{meant}}}}}")

    def say(self, values: Values, hides: Callable[[str, Json], bool] | None = None) -> str:
        """`hides` is asked about each value, under each of its names. Raises `CallFailure`."""
        values, pieces = self._add_fixed(values), []
        for part in self._parts:
            if isinstance(part, str):
                pieces.append(part)
            elif hides and self._is_hidden(part, values, hides):
                pieces.append(MASK)
            else:
                pieces.append(part.text(values) or "")
        return _SPACE_BEFORE_STOP.sub("", " ".join("".join(pieces).split()))

    def facts(self, values: Values) -> list[Json]:
        """What the caller agrees to. It leaves out the clock, which moves while they answer."""
        values = self._add_fixed(values)
        found = (each.unfiltered(values) for each in self.placeholders if each.source != "now")
        return [self._text, *(None if value is ABSENT else value for value in found)]

    def _add_fixed(self, values: Values) -> Values:
        uses_fixed = any(each.source == "fixed" for each in self.placeholders)
        return self._fixed.add_to(values) if uses_fixed else values

    def _is_hidden(
        self, placeholder: Placeholder, values: Values, hides: Callable[[str, Json], bool]
    ) -> bool:
        return any(
            hides(name, value)
            for each in self._fixed.trace([placeholder], set())
            if (value := each.unfiltered(values)) is not ABSENT
            for name in each.path
        )


def _spoken(placeholder: Placeholder) -> Placeholder:
    """`plus` only moves a time. Any other filter chooses how the value is written."""
    if any(each.name != "plus" for each in placeholder.filters):
        return placeholder
    filters = parse_filters([*map(str, placeholder.filters), "spoken"], placeholder.speech_type)
    return replace(placeholder, filters=filters)


def _fold(name: str) -> str:
    return name.replace("_", "").casefold()
