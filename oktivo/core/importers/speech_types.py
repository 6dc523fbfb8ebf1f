"""Suggests an imported parameter's `x-type`, if the API would still get the form it expects."""

import re
from contextlib import suppress

from oktivo.core.importers.names import snake_case
from oktivo.core.jsonvalue import Json, JsonObject
from oktivo.core.speech import Region, Unclear, normalise

_PHONE = re.compile(r"(^|_)((tele|cell)?phone|mobile)(_?(number|no|num))?$")
_NAMES_E164 = re.compile(r"(?i)\bE\.?164\b")
_NAMES_A_FORM = re.compile(r"(?i)digit|format|without|national|local|exact|dash|hyphen|[0-9]{3}")
# A typed time is sent with the offset of the agent's zone.
_NAMES_A_CLOCK = re.compile(r"(?i)\b(utc|gmt|zulu|local|without|offset)\b|[0-9s]Z\b|zone")
_EMAIL = re.compile(r"(^|_)e_?mail(_address)?$")
_CODE = re.compile(r"(^|_)(booking|confirmation|reservation)_(code|ref|reference|number)$")
_MONEY = re.compile(r"(^|_)(amount|price|total|deposit|fee)$")
_BY_FORMAT = {"date": "date", "date-time": "datetime", "email": "email"}
# A schema with one of these could refuse the normalised value, so it gets no type.
_LIMITS = ("enum", "const", "pattern", "minLength", "maxLength")
_CLOCKS = {
    r"[\d-]{10}T[\d:]{8}[+-]\d\d:\d\d": "",
    r"[\d-]{10}T[\d:]{8}Z": "|utc",
    r"[\d-]{10}T[\d:]{8}": "|format:%Y-%m-%dT%H:%M:%S",
    r"[\d-]{10}T[\d:]{5}": "|format:%Y-%m-%dT%H:%M",
}


def type_of_sample(name: str, sample: Json) -> tuple[str, str]:
    """The type or "", and the filters that give its values the sample's form."""
    if not isinstance(sample, str):
        is_money = type(sample) is float and _MONEY.search(name)
        return ("money" if is_money and _normalised(sample, "money") == sample else ""), ""
    for shape, filters in _CLOCKS.items():
        if re.fullmatch(shape, sample) and _normalised(sample, "datetime"):
            return "datetime", filters
    shown = {
        "date": True,
        # 01:30 may be a duration.
        "time": re.search("(^|_)(time|start|end|at)$", name),
        "phone": sample.startswith("+"),
        "email": "@" in sample,
        "code": _CODE.search(name),
    }
    fitting = (each for each in shown if shown[each] and _normalised(sample, each) == sample)
    return next(fitting, ""), ""


def type_of_schema(name: str, schema: JsonObject, example: Json) -> str:
    """The type or "". Only a type that needs no filter is suggested."""
    types = set(schema["type"]) if isinstance(schema["type"], list) else {schema["type"]}
    types, name, declared = types - {"null"}, snake_case(name, "value"), schema.get("format")
    if types not in ({"string"}, {"number"}) or any(limit in schema for limit in _LIMITS):
        return ""
    if (example := schema.get("default") if example is None else example) is not None:
        found, filters = type_of_sample(name, example)
        fits = (found == "money") == (types == {"number"}) and not filters
        return found if fits and (not declared or _BY_FORMAT.get(declared) == found) else ""
    if types != {"string"}:
        return ""
    about = schema.get("description", "")
    if declared == "date-time" and _NAMES_A_CLOCK.search(f"{name.replace('_', ' ')} {about}"):
        return ""
    if declared:
        return _BY_FORMAT.get(declared, "")
    # A description that gives another form may ask for a national number.
    if _PHONE.search(name) and (_NAMES_E164.search(about) or not _NAMES_A_FORM.search(about)):
        return "phone"
    return "email" if _EMAIL.search(name) else ""


def _normalised(sample: Json, type_name: str) -> Json:
    with suppress(Unclear):
        return normalise(sample, type_name, Region())
    return None
