"""Tells a model what to send in place of a value that was refused."""

from datetime import datetime
from zoneinfo import ZoneInfo

from oktivo.core.jsonvalue import Json, json_text
from oktivo.core.slots import Slot
from oktivo.core.truncation import cut_text

_CHOICES_BYTES = 1000
_CLOCK_FORMS = {"date-time": "YYYY-MM-DDThh:mm:ss", "time": "hh:mm:ss"}


def hint_for(value: Json, slot: Slot, time_zone: str) -> str:
    """What follows the validator's message. It never quotes the value, which may be sensitive."""
    if isinstance(value, dict | list) or slot.may_take(value):
        return ""
    formats = slot.values_of("format")
    for name, form in _CLOCK_FORMS.items():
        if name in formats:
            return _offset_hint(value, form, time_zone)
    if "date" in formats:
        return ", such as 2030-01-31"
    if slot.choices:
        return f". Listed values: {cut_text(json_text(slot.choices), _CHOICES_BYTES)}"
    return ""


def _offset_hint(value: Json, form: str, time_zone: str) -> str:
    """An example that ended in Z would have the model book a local time as UTC."""
    zone = ZoneInfo(time_zone)
    try:
        moment, when = datetime.fromisoformat(value).replace(tzinfo=zone), "on that date"
    except (TypeError, ValueError):
        moment, when = datetime.now(zone), "today"
    offset, other = (f"{moment.replace(fold=fold):%z}" for fold in (0, 1))
    offset, other = (f"{each[:3]}:{each[3:5]}" for each in (offset, other))
    if offset != other:
        return (
            f". Write it as {form} and a UTC offset. The clocks in {time_zone} change from "
            f"{offset} to {other} at that time, so ask the caller which time they mean"
        )
    return (
        f". It needs a UTC offset. Local time is {time_zone}, which is {offset} {when}, "
        f"so write a local time as {form}{offset}"
    )
