"""A connection to a well-known provider, from only its app's ID and secret."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.accounts.access import Scope
from oktivo.connections.actions import create_connection
from oktivo.core.errors import NotFound
from oktivo.core.oauth_presets import PRESETS
from oktivo.web.pages.base import FORM, ActorRequest, go, page, site_url
from oktivo.web.pages.forms import SecretField, errors_onto, posted
from oktivo.web.pages.settings.connections import ConnectionForm


class PresetForm(ConnectionForm):
    error_fields = {
        **ConnectionForm.error_fields,
        "auth.clientId": "client_id",
        "auth.clientSecret": "client_secret",
        "auth.scope": "scope",
    }
    field_order = ("client_id", "client_secret", "scope")

    client_id = forms.CharField(label="Client ID")
    client_secret = SecretField()
    scope = forms.CharField(
        label="Access to ask for",
        required=False,
        help_text="The provider's scopes. Separate several with spaces.",
        widget=forms.TextInput({"class": "mono"}),
    )

    def clean_client_secret(self) -> str:
        secret: str = self.cleaned_data["client_secret"]
        if not secret:
            raise forms.ValidationError("Enter the app's client secret")
        return secret


@page(Scope.TOOLS_WRITE, methods=FORM)
def add_from_preset(request: ActorRequest) -> HttpResponse:
    actor, chosen = request.actor, request.GET.get("provider", "google")
    if (preset := PRESETS.get(chosen)) is None:
        raise NotFound("There is no preset for that provider")
    initial = {"name": preset.name, "origins": "\n".join(preset.origins), "scope": preset.scope}
    form = PresetForm(posted(request), initial=initial)
    form.ask_for_owner(actor, is_new=True)
    if form.is_valid():
        entered = form.cleaned_data
        auth = preset.to_auth(entered["client_id"], entered["client_secret"], entered["scope"])
        with errors_onto(form):
            connection = create_connection(actor, fields={**form.to_fields(actor), "auth": auth})
            return go(request, reverse("connect:connection", args=[connection.id]))
    context = {
        "form": form,
        "preset": preset,
        "presets": PRESETS,
        "redirect_url": site_url(request) + reverse("connect:callback"),
    }
    return render(request, "connect/preset.html", context)
