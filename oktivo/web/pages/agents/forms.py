"""The editor's steps. A step saves only what was changed in it, so it loses nothing else."""

from functools import cache, lru_cache
from typing import Any, ClassVar

import phonenumbers
from django import forms
from django.http import QueryDict
from django.utils.html import format_html_join
from pydantic.alias_generators import to_camel

from agents_app.models import Agent
from oktivo.accounts.access import Actor
from oktivo.connections.selectors import list_connections
from oktivo.core.agent import time_zones
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import Json, JsonObject, json_text, parse_json
from oktivo.core.speech import Region
from oktivo.core.transfers import TRANSFER_TOOL
from oktivo.web.pages import rule_rows
from oktivo.web.pages.agents.rows import (
    TransfersField,
    VariablesField,
    fits_a_row,
    transfer_rows,
    variable_rows,
)
from oktivo.web.pages.forms import SWITCH, AddressField, EditForm, SecretField, described
from oktivo.web.pages.rows import Row
from oktivo.web.pages.wizard.inputs import split_list
from tools_app.selectors import list_savers, tools_of
from tools_app.variables import show_variables

_PROVIDERS = {"openai": "OpenAI", "anthropic": "Anthropic", "gemini": "Gemini"}
_NEW_KEY = "new"
_MODEL_KEYS = {
    f"model_{name}": to_camel(name)
    for name in ("provider", "name", "connection_id", "base_url", "temperature")
}


class TimeZoneSelect(forms.Widget):
    template_name = "agents/time_zones.html"

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        return super().get_context(name, value, attrs) | {"options": _write_options(value)}


@lru_cache(maxsize=32)
def _write_options(chosen: str) -> str:
    zones = sorted({"UTC", *time_zones().values()})
    options = ((" selected" if zone == chosen else "", zone) for zone in zones)
    return format_html_join("", "<option{}>{}</option>", options)


@cache
def _list_countries() -> list[tuple[str, str]]:
    names = Region().locale.territories
    choices = [(code, names.get(code, code)) for code in phonenumbers.SUPPORTED_REGIONS]
    return [("", "Same as the caller's number"), *sorted(choices, key=lambda each: each[1])]


@cache
def _list_currencies() -> dict[str, str]:
    from babel.numbers import get_territory_currencies

    in_use = {
        code for country, _ in _list_countries() for code in get_territory_currencies(country)
    }
    names = Region().locale.currencies
    return {code: f"{code} · {names.get(code, code)}" for code in sorted(in_use)}


class StepForm(EditForm):
    # The form fields that hold an agent's field unchanged, under the same name.
    plain: ClassVar[tuple[str, ...]] = ()

    def __init__(self, sent: QueryDict | None, actor: Actor, agent: Agent) -> None:
        super().__init__(sent)
        self.actor, self.agent = actor, agent
        # An older row lacks the newer fields.
        stored = agent.spec.to_json() | agent.fields
        self.initial = {name: stored[to_camel(name)] for name in self.plain} | self.present()

    def present(self) -> dict[str, Any]:
        """Fills in the choices, and gives the values that aren't simply the agent's."""
        raise NotImplementedError

    def to_changes(self) -> JsonObject:
        return {to_camel(name): self.cleaned_data[name] for name in self.edited & {*self.plain}}


class SetupForm(StepForm):
    plain = ("name", "description", "instructions", "variables")
    error_fields = {"auth": "model_key", "origins": "model_base_url"}

    name = forms.CharField(max_length=200)
    description = forms.CharField(
        required=False,
        help_text="For your team. The model never sees it.",
        widget=forms.Textarea({"rows": 2}),
    )
    instructions = forms.CharField(
        required=False,
        strip=False,
        help_text="Who the agent is, how it speaks, and when it should use its tools.",
        widget=forms.Textarea({"rows": 8, "class": "grows"}),
    )
    variables = VariablesField(required=False)
    model_provider = forms.ChoiceField(
        label="Provider",
        required=False,
        choices=[("", "No model"), *_PROVIDERS.items()],
        widget=forms.RadioSelect({"class": "segmented"}),
    )
    model_name = forms.CharField(
        label="Model", required=False, help_text="Its name, as the provider spells it."
    )
    model_connection_id = forms.ChoiceField(
        label="Connection", required=False, help_text="It holds the provider's API key."
    )
    model_key = SecretField(
        label="API key", help_text="Saved encrypted, as a connection under Integrations."
    )
    model_base_url = AddressField(
        label="Base URL",
        required=False,
        help_text="Only for a proxy, or a compatible server.",
    )
    model_temperature = forms.FloatField(
        label="Temperature",
        required=False,
        min_value=0,
        max_value=2,
        help_text="From 0 to 2. Leave it empty for the model's default.",
    )

    def present(self) -> dict[str, Any]:
        agent, model = self.agent, self.agent.fields["model"] or {}
        connections = [
            (connection.id, connection.name)
            for connection in list_connections(self.actor).order_by("name")
            if connection.id == model.get("connectionId")
            or (
                connection.serves(agent.customer_id)
                and self.actor.can_change(connection.customer_id)
            )
        ]
        choices = [("", "None"), *connections, (_NEW_KEY, "Paste a new key…")]
        self.fields["model_connection_id"].choices = choices  # type: ignore[attr-defined]
        return {"variables": variable_rows(show_variables(self.actor, agent))} | {
            name: "" if (value := model.get(key)) is None else str(value)
            for name, key in _MODEL_KEYS.items()
        }

    def clean_instructions(self) -> str:
        return str(self.cleaned_data["instructions"]).replace("\r\n", "\n")

    def clean_variables(self) -> JsonObject:
        stored = self.agent.spec.variables
        unshown = {name: value for name, value in stored.items() if not fits_a_row(name)}
        return {**self.cleaned_data["variables"], **unshown}

    def clean(self) -> None:
        sent = self.cleaned_data
        if sent.get("model_provider") and sent.get("model_name") == "":
            self.add_error("model_name", "Enter the model's name")
        if self.has_new_key and not sent.get("model_key"):
            self.add_error("model_key", "Paste the provider's API key")

    @property
    def has_new_key(self) -> bool:
        sent = self.cleaned_data
        return bool(sent.get("model_provider")) and sent.get("model_connection_id") == _NEW_KEY

    def to_changes(self) -> JsonObject:
        changes, sent = super().to_changes(), self.cleaned_data
        if edited := self.edited & _MODEL_KEYS.keys():
            model = {
                _MODEL_KEYS[name]: sent[name]
                for name in (edited if self.agent.spec.model else _MODEL_KEYS)
            }
            if model.get("connectionId") == "":
                model["connectionId"] = None
            changes["model"] = model if sent["model_provider"] else None
        return changes


class VoiceForm(StepForm):
    plain = (
        *("voice", "language", "time_zone", "country", "currency"),
        *("allow_tool_use", "tool_callback_url"),
    )

    voice = forms.CharField(
        required=False,
        help_text="A voice's name or ID, or a JSON object with its settings.",
        widget=forms.Textarea({"rows": 1, "class": "grows"}),
    )
    language = forms.CharField(required=False, help_text="Such as en-GB.")
    time_zone = forms.CharField(
        help_text="Callers' dates and times are in this zone.", widget=TimeZoneSelect
    )
    country = forms.ChoiceField(
        required=False,
        choices=_list_countries,
        help_text="For phone numbers that are said without a country code.",
    )
    currency = forms.CharField(
        required=False, help_text="For checking and saying amounts.", widget=forms.Select
    )
    allow_tool_use = forms.BooleanField(
        label="Allow tool use",
        required=False,
        help_text="Switched off, the agent has no tools at all, in pinned versions too.",
        widget=SWITCH,
    )
    narrowing = forms.ChoiceField(
        label="Available tools",
        choices=[
            ("all", described("All its tools", "Those that you add later too")),
            ("some", described("Only some", "The model isn't offered the rest")),
        ],
        widget=forms.RadioSelect({"class": "radio-cards"}),
    )
    available_tools = forms.MultipleChoiceField(
        label="Tools to offer",
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "checks"}),
    )
    on_start = forms.MultipleChoiceField(
        label="Look up before the greeting",
        required=False,
        help_text="Such as who is calling. The greeting waits 3 seconds at most for these.",
        widget=forms.CheckboxSelectMultiple({"class": "checks"}),
    )
    tool_callback_url = AddressField(
        label="Callback URL for local tools",
        required=False,
        help_text="Calls to local tools are sent here. Without it, chat hands them to its caller.",
    )
    requires = forms.Field(
        label="Rules that every call must meet",
        required=False,
        help_text="These cover every tool, those that you add later too. A transfer always works.",
    )

    def present(self) -> dict[str, Any]:
        spec = self.agent.spec
        chosen = list(dict.fromkeys(spec.available_tools or ()))
        tools = list(tools_of(self.agent).order_by("name"))
        names = [
            *chosen,
            *(tool.name for tool in tools if not tool.spec.hidden),
            *([TRANSFER_TOOL] if spec.transfers else []),
        ]
        currencies = {spec.currency: spec.currency, "": "Not set", **_list_currencies()}
        self.fields["currency"].widget.choices = list(currencies.items())
        offered = list(dict.fromkeys(names))
        choices = [(name, name) for name in offered]
        self.fields["available_tools"].choices = choices  # type: ignore[attr-defined]
        look_ups = [tool.name for tool in tools if not tool.spec.start_obstacle]
        choices = [(name, name) for name in dict.fromkeys([*spec.on_start, *look_ups])]
        self.fields["on_start"].choices = choices  # type: ignore[attr-defined]
        rules = [rule.to_json() for rule in spec.requires]
        self._sentences = rule_rows.Sentences(lambda: list_savers(tools_of(self.agent)), (), rules)
        self._tool_names = {*offered, *spec.named_tools, *(tool.name for tool in tools)}
        self.fields["requires"].widget = self._sentences.make_widget("except")
        return {
            "requires": [
                {**self._sentences.show(rule), "except": ", ".join(rule["except"])}
                for rule in rules
            ],
            "voice": spec.voice if isinstance(spec.voice, str) else json_text(spec.voice, indent=2),
            "on_start": list(spec.on_start),
            "narrowing": "all" if spec.available_tools is None else "some",
            # All start ticked, so that "Only some" by itself takes nothing from live calls.
            "available_tools": offered if spec.available_tools is None else chosen,
        }

    def clean_requires(self) -> list[JsonObject]:
        return [
            self._read_rule(row)
            for row in self.cleaned_data["requires"] or ()
            if rule_rows.is_filled(row)
        ]

    def _read_rule(self, row: Row) -> JsonObject:
        names = split_list(row["except"])
        if unknown := [name for name in names if name not in self._tool_names]:
            raise forms.ValidationError(f"This agent has no tool named {unknown[0]}")
        # The tool that a rule waits for could otherwise never run.
        exempt = dict.fromkeys([*names, *self._sentences.tools_awaited(row)])
        return {**self._sentences.read(row), "except": list(exempt)}

    def clean_voice(self) -> Json:
        text = self.cleaned_data["voice"]
        if text == self.agent.spec.voice or not text.startswith("{"):
            return text
        try:
            return parse_json(text)
        except Invalid as error:
            raise forms.ValidationError(error.message) from None

    def to_changes(self) -> JsonObject:
        changes, sent = super().to_changes(), self.cleaned_data
        if "requires" in self.edited:
            changes["requires"] = sent["requires"]
        if "on_start" in self.edited:
            changes["onStart"] = sent["on_start"]
        if self.edited & {"narrowing", "available_tools"}:
            is_narrowed = sent["narrowing"] == "some"
            changes["availableTools"] = sent["available_tools"] if is_narrowed else None
        return changes


class TransfersForm(StepForm):
    plain = ("transfers",)

    transfers = TransfersField(label="Targets", required=False)

    def present(self) -> dict[str, Any]:
        return {"transfers": transfer_rows(self.agent.fields["transfers"])}
