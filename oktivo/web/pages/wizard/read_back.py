"""The wizard's help with a read-back: a line to start from, and how it would be said."""

from contextlib import suppress
from datetime import UTC, datetime

from pydantic.alias_generators import to_snake

from agents_app.selectors import list_agents
from oktivo.accounts.access import Actor
from oktivo.core.jsonvalue import Json, put_at
from oktivo.core.placeholders import StandIn, Values
from oktivo.core.read_back import ReadBackLine
from oktivo.core.results import CallFailure
from oktivo.core.sensitive import Sensitive
from oktivo.core.spec import ToolSpec
from oktivo.core.speech import Region
from oktivo.core.speech.types import TYPES
from oktivo.web.pages.labels import in_words
from oktivo.web.pages.wizard.parameters import parameters_of
from tools_app.drafts import ToolDraft

_FRAMES = {
    "en": ("Just to check", "Shall I go ahead?"),
    "es": ("Para confirmar", "¿Sigo adelante?"),
    "fr": ("Je récapitule", "Je confirme ?"),
    "de": ("Zur Sicherheit", "Soll ich fortfahren?"),
}


def propose_line(actor: Actor, draft: ToolDraft) -> str:
    """Names the parameters that every call has, and that mean something to a caller."""
    values = draft.values
    required = values["parameterSchema"].get("required")
    sensitive = Sensitive(values["sensitiveParams"], common=True)
    said = [
        f"{in_words(name)} {{{{{name}}}}}"
        for name, rules in parameters_of(values).items()
        if isinstance(required, list) and name in required
        if _is_sayable(name, rules) and not sensitive.covers(name)
    ]
    opening, question = _FRAMES.get(_find_region(actor, draft).locale.language, _FRAMES["en"])
    return f"{opening}: {', '.join(said)}. {question}" if said else question


def preview_line(actor: Actor, draft: ToolDraft, spec: ToolSpec) -> str:
    """The line as the first chosen agent would say it, with examples for its values."""
    line, region = ReadBackLine(spec), _find_region(actor, draft)
    values: Values = {"argument": {}, "region": region, "now": datetime.now(UTC).isoformat()}
    for each in line.placeholders:
        if each.source not in ("fixed", "now"):
            name = f"[{in_words(each.path[-1])}]"
            stand_in = StandIn(name) if each.filters else name
            example = TYPES[each.speech_type].example if each.speech_type else stand_in
            put_at(values, (each.source, *each.path), example)
    with suppress(CallFailure):
        return line.say(values)
    return ""


def _is_sayable(name: str, rules: Json) -> bool:
    if not isinstance(rules, dict) or rules.get("type") in ("object", "array", "boolean"):
        return False
    return "x-type" in rules or to_snake(name).split("_")[-1] != "id"


def _find_region(actor: Actor, draft: ToolDraft) -> Region:
    agent = list_agents(actor).filter(id__in=draft.chosen_agent_ids[:1]).first()
    return agent.spec.region() if agent else Region()
