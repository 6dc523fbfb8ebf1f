"""Exports the configuration as a file, and applies one after a preview."""

import hashlib
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header

from oktivo.accounts.access import Scope
from oktivo.accounts.selectors import get_organization
from oktivo.core.config_document import ConfigFile, read_config, write_config
from oktivo.core.errors import Refusal
from oktivo.db.pacing import paced
from oktivo.web.pages.base import FORM, ActorRequest, page, toast
from oktivo.web.pages.diffs import read_marked_lines
from oktivo.web.pages.forms import Form, posted
from tools_app.configuration.apply import apply_config
from tools_app.configuration.export import export_config

_KINDS = {"mcpServer": "MCP server", "link": "link to"}
_MOST_SHOWN = 500


class ApplyForm(Form):
    file = forms.FileField(
        required=False, widget=forms.FileInput({"accept": ".yaml,.yml,.json,.txt"})
    )
    text = forms.CharField(
        label="Or paste it",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 6, "class": "mono", "spellcheck": "false"}),
    )
    prune = forms.BooleanField(
        label="Delete the tools and links that the file doesn't have", required=False
    )

    def clean(self) -> None:
        if bool(self.cleaned_data.get("file")) == bool(self.cleaned_data.get("text", "").strip()):
            raise forms.ValidationError("Choose a file or paste its text, but not both")


@page(Scope.TOOLS_READ)
def download(request: ActorRequest) -> HttpResponse:
    config = export_config(request.actor)
    disposition = content_disposition_header(True, "oktivo.yaml")
    return HttpResponse(
        write_config({name: paced(entries) for name, entries in config.items()}),
        content_type="application/yaml; charset=utf-8",
        headers={"Content-Disposition": disposition},
    )


@page(Scope.TOOLS_WRITE, methods=FORM)
def show_configuration(request: ActorRequest) -> HttpResponse:
    form = ApplyForm(posted(request), files=request.FILES or None)
    outcome = _preview_or_apply(request, form.cleaned_data) if form.is_valid() else {}
    return render(request, "settings/configuration.html", {"form": form, **outcome})


def _preview_or_apply(request: ActorRequest, given: dict[str, Any]) -> dict[str, Any]:
    """It is applied only if this file was previewed, and nothing has been saved since."""
    source = given["file"].read() if given["file"] else given["text"].encode()
    revision = get_organization(request.actor).revision
    stamp = f"{revision}.{given['prune']}.{hashlib.sha256(source).hexdigest()}"
    is_applied = request.POST.get("previewed") == stamp
    read = ConfigFile({}, {})
    try:
        read = read_config(source)
        result = apply_config(
            request.actor,
            read.config,
            dry_run=not is_applied,
            prune=given["prune"],
            revision=revision if is_applied else None,
        )
    except Refusal as refusal:
        return {"problems": read.explain(refusal.message, refusal.errors)}
    if is_applied:
        toast(request, "Configuration applied")
    # Deletions first, so that a long list never hides them.
    changes = sorted(result.changes, key=lambda change: change.action != "delete")
    return {
        "result": result,
        "rows": [
            (each, _KINDS.get(each.kind, each.kind), read_marked_lines(each.diff))
            for each in changes[:_MOST_SHOWN]
        ],
        "unshown": max(len(changes) - _MOST_SHOWN, 0),
        "stamp": stamp,
        "is_applied": is_applied,
        "is_stale": "previewed" in request.POST and not is_applied,
    }
