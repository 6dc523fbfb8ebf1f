"""The wizard's inputs for a tool's rules and its per-caller limit."""

from collections.abc import Callable
from dataclasses import replace

from django.db.models import Q

from oktivo.accounts.access import Actor
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.pages import rule_rows
from oktivo.web.pages.rows import Row, Rows
from oktivo.web.pages.wizard.inputs import Input, make_field, number
from oktivo.web.pages.wizard.parameters import parameters_of
from tools_app.drafts import ToolDraft
from tools_app.selectors import list_savers, list_tools

_LIMIT = "maxCallsPerCaller"
_USUAL_HOURS = 24


def ask_requires(actor: Actor, draft: ToolDraft) -> Input:
    def find_savers() -> dict[str, list[str]]:
        agents = draft.chosen_agent_ids
        shared = Q(links__agent_id__in=agents) if agents else Q(agent=None)
        beside = list_tools(actor).filter(shared | Q(agent_id__in=agents))
        return list_savers(beside.exclude(id=draft.tool_id))

    values = draft.values
    sentences = rule_rows.Sentences(find_savers, parameters_of(values), values["requires"])
    words = (
        "Rules that every call must meet",
        "Oktivo checks these before anything is sent, whatever the model does.",
    )
    return _ask_rules("requires", words, sentences.make_widget(), sentences.show, sentences.read)


def ask_reply_requires() -> Input:
    words = ("Rules that the reply must meet", "The model sees nothing of a reply that fails one.")
    widget = rule_rows.make_reply_widget()
    return _ask_rules(
        "replyRequires", words, widget, rule_rows.show_reply_rule, rule_rows.read_reply_rule
    )


def _ask_rules(
    name: str,
    words: tuple[str, str],
    widget: Rows,
    show_rule: Callable[[JsonObject], Row],
    read_row: Callable[[Row], JsonObject],
) -> Input:
    def read(entered: list[Row], _: JsonObject) -> JsonObject:
        rules = [read_row(row) for row in entered if rule_rows.is_filled(row)]
        if not all(rule["rule"] for rule in rules):
            raise Invalid("Complete each rule, or remove it")
        return {name: rules}

    field = make_field(*words, widget)
    return Input(name, field, lambda values: [show_rule(rule) for rule in values[name]], read)


def ask_caller_limit() -> list[Input]:
    help_text = "Across conversations. With a limit, a caller who hides their number is refused."
    calls = number("calls", "Most calls for one caller", help_text, 1, 10_000, is_optional=True)
    hours = number("hours", "Within how many hours", "", 1, 8760)
    return [_within_limit(calls), _within_limit(hours)]


def _within_limit(part: Input) -> Input:
    def limit_in(values: JsonObject) -> JsonObject:
        return values[_LIMIT] or {"calls": None, "hours": _USUAL_HOURS}

    def read(entered: str, values: JsonObject) -> JsonObject:
        limit = limit_in(values) | part.read(entered, {})
        return {_LIMIT: limit if limit["calls"] else None}

    name = f"{_LIMIT}.{part.name}"
    return replace(part, name=name, show=lambda values: part.show(limit_in(values)), read=read)
