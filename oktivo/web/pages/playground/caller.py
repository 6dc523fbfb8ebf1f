"""Who the playground pretends is calling, in which conversation, and which version answers."""

from django import forms
from django.http import QueryDict

from oktivo.accounts.access import Scope
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject, parse_json
from oktivo.web.pages.agents.rows import VariablesField
from oktivo.web.pages.base import ActorRequest
from oktivo.web.pages.forms import Form, SecretField
from tools_app.versions import LIVE

SOURCE = "playground"

_USER_FIELDS = ("id", "name", "email", "role", "company", "auth_token", "data")


class CallerForm(Form):
    prefix = "caller"

    conversation_id = forms.CharField(label="Conversation", widget=forms.HiddenInput)
    name = forms.CharField(required=False)
    id = forms.CharField(label="ID", required=False)
    email = forms.CharField(required=False)
    role = forms.CharField(required=False)
    company = forms.CharField(required=False)
    auth_token = SecretField(label="Auth token")
    data = forms.CharField(  # type: ignore[assignment]
        required=False,
        widget=forms.Textarea({"rows": 2, "class": "mono grows", "placeholder": '{"plan": "pro"}'}),
    )
    variables = VariablesField(required=False)

    def clean_data(self) -> JsonObject | None:
        try:
            data: JsonObject | None = parse_json(self.cleaned_data["data"] or "null")
        except Invalid as error:
            raise forms.ValidationError(error.message) from None
        return data


def read_caller(sent: QueryDict) -> JsonObject:
    """The pretend caller, in the form that the call routes take. Raises `Invalid`."""
    form = CallerForm(sent)
    for name, problems in form.errors.items():
        raise Invalid.about(str(form[name].label), str(problems[0]))
    fields = form.cleaned_data
    return {
        "conversationId": fields["conversation_id"],
        "user": {name: fields[name] for name in _USER_FIELDS if fields[name]},
        "variables": fields["variables"],
    }


def read_version(request: ActorRequest) -> int | None:
    """`?version=` is a number, or `live`. Without it, the playground runs what calls run."""
    if not (asked := request.GET.get("version")):
        return None
    request.actor.require(Scope.AGENTS_WRITE)
    if asked == "live":
        return LIVE
    if not asked.isdecimal() or len(asked) > 9:
        raise Invalid.about("version", "Give a version's number, or live")
    return int(asked)
