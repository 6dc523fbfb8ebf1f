"""Tags and filters that every template has. They escape whatever they are given."""

from datetime import datetime
from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from django import template
from django.core.paginator import Page
from django.template.defaultfilters import stringfilter
from django.utils import dateformat, timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from oktivo.connections.encryption import digest
from oktivo.core.jsonvalue import Json, json_text
from oktivo.core.results import PUT_OFF
from oktivo.web.pages.labels import reword
from oktivo.web.pages.rows import Row

register = template.Library()
register.filter("reword", stringfilter(reword))

# Colouring costs about 5 ms for each 1,000 characters, so larger texts stay plain.
_MOST_COLOURED = 20_000
_OUTCOME_TONES = {
    "succeeded": "success",
    "failed": "danger",
    "unknown": "warning",
    "held": "info",
    "pending": "info",
}
_NONE = "–"
# Making one works out a whole style sheet.
_FORMATTER = HtmlFormatter(nowrap=True)
_ICON = (
    '<svg width="{size}" height="{size}" viewBox="0 0 24 24" fill="none" stroke="currentColor"'
    ' stroke-width="2" stroke-linecap="round" stroke-linejoin="round" aria-hidden="true"'
    ' class="icon">{shapes}'
)


@register.simple_tag
@cache
def icon(name: str, size: int = 16) -> str:
    shapes = _icons().read(f"{name}.svg").decode().partition(">")[2].rstrip()
    return format_html(_ICON, size=size, shapes=mark_safe(shapes))


@cache
def _icons() -> ZipFile:
    """Lucide's own tag would read the archive's whole index again for each icon."""
    return ZipFile(BytesIO(files("lucide").joinpath("lucide.zip").read_bytes()))


@register.simple_tag(takes_context=True)
def seal_key(context: template.Context) -> str:
    """The key with which `sealed.js` encrypts what this user's tab keeps through a reload."""
    return digest("seal", context["request"].actor.id)


@register.simple_tag
def time(moment: datetime | None, seconds: bool = False) -> str:
    """A time in the viewer's zone, with the year only when it isn't this one."""
    if not moment:
        return _NONE
    local = timezone.localtime(moment)
    day = "M j" if local.year == timezone.localdate().year else "M j, Y"
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        local.isoformat(),
        dateformat.format(local, "l, F j, Y, H:i:s T"),
        dateformat.format(local, f"{day}, H:i:s" if seconds else f"{day}, H:i"),
    )


@register.simple_tag
def checkboxes(widget: dict[str, Any]) -> str:
    """Renders checkboxes in Python.

    A template loop is several times slower, and there may be 1,000.
    """
    disabled = " disabled" * bool(widget["attrs"].get("disabled"))
    return format_html_join(
        "",
        '<div><label><input type="checkbox" name="{}" value="{}"{}> {}</label></div>',
        (
            (each["name"], each["value"], " checked" * each["selected"] + disabled, each["label"])
            for _, options, _ in widget["optgroups"]
            for each in options
        ),
    )


@register.simple_tag
def select_options(widget: dict[str, Any]) -> str:
    written = []
    for group, options, _ in widget["optgroups"]:
        rows = ((each["value"], " selected" * each["selected"], each["label"]) for each in options)
        html = format_html_join("", '<option value="{}"{}>{}</option>', rows)
        written.append(
            format_html('<optgroup label="{}">{}</optgroup>', group, html) if group else html
        )
    return mark_safe("".join(written))


@register.inclusion_tag("ui/code.html")
def code(value: Json, language: str = "json", title: str = "") -> dict[str, Any]:
    """Renders text as it is, or any other value as indented JSON."""
    text = value if isinstance(value, str) else json_text(value, indent=2)
    # A template's literals arrive marked as safe.
    shown: str = text + ""
    if len(text) <= _MOST_COLOURED:
        lexer = get_lexer_by_name(language, stripnl=False, ensurenl=False)
        coloured = highlight(text, lexer, _FORMATTER)
        shown = mark_safe(coloured if text.endswith("\n") else coloured.removesuffix("\n"))
    return {"shown": shown, "title": title}


@register.simple_tag
def copyable(text: str) -> SafeString:
    return format_html(
        '<button type="button" class="copyable" data-copy="{0}" title="Copy">'
        "<span>{0}</span>{1}</button>",
        text,
        icon("copy", 12),
    )


@register.simple_tag
def outcome(name: str, error: str | None = "") -> SafeString:
    """A call that the model must make again is neither a failure nor waiting for staff."""
    tone, words = _OUTCOME_TONES.get(name, ""), name.capitalize()
    if error in PUT_OFF:
        tone, words = "info", "Read back" if error == "read_back_required" else "Not sent"
    return format_html('<span class="badge dot {}">{}</span>', tone, words)


@register.inclusion_tag("ui/pager.html", takes_context=True)
def pager(context: template.RequestContext, page: Page[Any]) -> dict[str, Any]:
    return {"page": page, "query": context.request.GET, "path": context.request.path}


@register.simple_tag(takes_context=True)
def nav_link(
    context: template.RequestContext,
    path: str,
    label: str,
    icon_name: str = "",
    exact: bool = False,
) -> SafeString:
    """A link of the sidebar or of tabs, marked when it leads to this page or one above it."""
    here = context.request.path
    is_current = here == path or (not exact and here.startswith(f"{path}/"))
    mark = mark_safe('aria-current="page"' if is_current else "")
    picture = icon(icon_name) if icon_name else ""
    return format_html('<a href="{}" {}>{}{}</a>\n', path, mark, picture, label)


@register.filter
def number(value: float | None) -> str:
    return f"{value:,.0f}" if isinstance(value, int | float) else _NONE


@register.filter
def percent(share: float | None) -> str:
    """Formats a share from 0 to 1 as a percentage."""
    return f"{share:.1%}".replace(".0%", "%") if isinstance(share, int | float) else _NONE


@register.filter
def duration(milliseconds: float | None) -> str:
    if not isinstance(milliseconds, int | float):
        return _NONE
    return f"{milliseconds:.0f} ms" if milliseconds < 999.5 else f"{milliseconds / 1000:,.2f} s"


@register.filter
def cell(row: Row | None, column: str) -> str:
    return row.get(column, "") if row else ""
