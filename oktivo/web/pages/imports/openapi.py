"""Importing from OpenAPI: name a document, then pick its operations, a connection and agents."""

from functools import cache

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from pydantic_core import from_json

from oktivo.accounts.access import Actor, Feature, Scope
from oktivo.accounts.selectors import list_customers
from oktivo.core.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from oktivo.core.jsonvalue import JsonObject, dump_json
from oktivo.core.limits import MAX_TOOLS_PER_AGENT
from oktivo.web.pages.auth_form import AuthForm
from oktivo.web.pages.base import FORM, ActorRequest, go, page, toast
from oktivo.web.pages.forms import errors_onto, posted
from oktivo.web.pages.imports.forms import SaveForm, SourceForm, propose_auth
from oktivo.web.pages.labels import reword
from oktivo.web.pages.sync_review import present_sync
from tools_app.actions.imports import accept_document, import_tools
from tools_app.imports.changes import list_earlier_imports
from tools_app.imports.download import fetch_document
from tools_app.imports.drafts import delete_import, get_import, store_import
from tools_app.imports.parse import prepare_choice, unpack
from tools_app.imports.subprocess import run_in_subprocess
from tools_app.selectors import list_shared_tools


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=FORM)
def read_source(request: ActorRequest) -> HttpResponse:
    form = SourceForm(posted(request), request.FILES or None)
    if form.is_valid():
        with errors_onto(form):
            draft_id = store_import(request.actor, _read(form.cleaned_data))
            return go(request, reverse("imports:pick", args=[draft_id], query=request.GET))
    return render(request, "imports/source.html", {"form": form})


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=FORM)
def pick_operations(request: ActorRequest, draft_id: str) -> HttpResponse:
    actor, agent_id = request.actor, request.GET.get("agent", "")
    held = get_import(actor, draft_id)
    if sync_id := request.POST.get("accept"):
        return _accept(request, held, sync_id)
    form = SaveForm(posted(request), actor, held, agent_id)
    auth = propose_auth(posted(request), held["auth"])
    problems: dict[str, str] = {}
    if form.is_valid() and auth.is_valid():
        tools, agent_ids = _read_picked(request, held), form.cleaned_data["agent_ids"]
        with errors_onto(form, auth):
            problems = _save(request, held["title"], tools, form, auth)
            if not problems:
                delete_import(actor, draft_id)
                news = f"{len(tools)} tool{pluralize(len(tools))} imported"
                toast(request, f"{news}, and marked as untested until a test passes")
                return go(
                    request, f"/agents/{agent_id}/tools" if agent_id in agent_ids else "/tools"
                )
    context = {
        "draft_id": draft_id,
        "held": held,
        "form": form,
        "auth": auth,
        "problems": problems,
        "taken": list(list_shared_tools(actor).values_list("name", flat=True)),
        "most": MAX_TOOLS_PER_AGENT,
    }
    # After a refusal, htmx takes only the form from the page.
    if not (request.htmx and request.method == "POST"):
        context |= _describe_earlier(actor, held)
    return render(request, "imports/pick.html", context)


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS)
def send_listing(request: ActorRequest, draft_id: str) -> HttpResponse:
    """The browser draws the rows: thousands of them, rendered here, would slow live calls."""
    listing = from_json(unpack(get_import(request.actor, draft_id)["listing"]))
    # A large document has the same few warnings many times over.
    plainer = cache(reword)
    for operation in listing["operations"]:
        operation["warnings"] = [plainer(each) for each in operation["warnings"]]
    for skipped in listing["skipped"]:
        skipped["reason"] = plainer(skipped["reason"])
    return HttpResponse(dump_json(listing), content_type="application/json")


def _accept(request: ActorRequest, held: JsonObject, sync_id: str) -> HttpResponse:
    try:
        accept_document(request.actor, held=held, sync_id=sync_id)
        toast(request, "Changes accepted")
    except Conflict:
        toast(request, "The tools have changed since you saw this. Review it again", "error")
    except (Invalid, Forbidden) as refusal:
        toast(request, refusal.message, "error")
    return go(request, request.get_full_path())


def _describe_earlier(actor: Actor, held: JsonObject) -> JsonObject:
    earlier = list_earlier_imports(actor, held)
    customers = dict(list_customers(actor).values_list("id", "name"))
    reviews = [
        {
            "review": review,
            "owner": customers.get(each.customer_id or "") if len(customers) > 1 else "",
            "note": "" if each.is_same_host else f"These tools go on calling {each.origin}.",
        }
        for each in earlier
        if (review := present_sync(each.review.sync))
    ]
    imported = {
        place: name for each in earlier if each.is_same_host for place, name in each.names.items()
    }
    return {"reviews": reviews, "imported": imported}


def _read(sent: JsonObject) -> JsonObject:
    source, url, document = sent["source"], "", sent["text"]
    try:
        if source == "url":
            url = sent["url"]
            document = fetch_document(url)
        elif source == "file":
            document = sent["file"].read()
        return run_in_subprocess(
            prepare_choice, document, sent["base_url"], url, settings.ALLOWED_TARGETS
        )
    except TooLarge as refusal:
        raise Invalid(refusal.message, refusal.errors) from None


def _read_picked(request: ActorRequest, held: JsonObject) -> dict[str, JsonObject]:
    """The picked operations by their position in the document."""
    lines = {str(place): line for place, line in enumerate(unpack(held["tools"]).split(b"\n"))}
    picked = {}
    for place in request.POST.getlist("pick"):
        if place not in lines:
            raise NotFound("Operation not found")
        picked[place] = from_json(lines[place])
    return picked


def _save(
    request: ActorRequest, title: str, tools: dict[str, JsonObject], form: SaveForm, auth: AuthForm
) -> dict[str, str]:
    """Returns the errors of single tools, by their position. Other errors are raised."""
    sent = form.cleaned_data
    made = {"new": {"name": sent["name"], "auth": auth.to_auth()}, "none": None}
    try:
        import_tools(
            request.actor,
            title=title,
            tools=tools,
            names={
                key: request.POST[name] for key in tools if (name := f"name-{key}") in request.POST
            },
            connection=made.get(sent["connection"], sent["connection"]),
            agent_ids=sent["agent_ids"],
        )
    except (Invalid, Conflict) as refusal:
        if not any(field.startswith("tools.") for field in refusal.errors):
            raise
        return {field.removeprefix("tools."): texts[0] for field, texts in refusal.errors.items()}
    return {}
