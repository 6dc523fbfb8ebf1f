"""The list of time zones, written once: its hundreds of options are slow to render."""

from functools import lru_cache
from typing import Any

from django import forms
from django.utils.html import format_html_join

from oktivo.core.agent import time_zones


class TimeZoneSelect(forms.Widget):
    template_name = "agents/time_zones.html"

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        return super().get_context(name, value, attrs) | {"options": _write_options(value)}


@lru_cache(maxsize=32)
def _write_options(chosen: str) -> str:
    zones = sorted({"UTC", *time_zones().values()})
    options = ((" selected" if zone == chosen else "", zone) for zone in zones)
    return format_html_join("", "<option{}>{}</option>", options)
