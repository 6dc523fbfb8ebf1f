"""The playground, where an admin tests an agent before callers use it. Its calls are real."""

from collections.abc import Mapping

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from agents_app.selectors import get_agent, list_agents
from oktivo.accounts.access import Actor, Scope
from oktivo.core.errors import NotFound
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject, json_text
from oktivo.core.results import CallResult
from oktivo.web.gateway.rest import Decision, Invocation
from oktivo.web.pages.base import FORM, POST, ActorRequest, page
from oktivo.web.pages.choices import name_agents
from oktivo.web.pages.playground.caller import SOURCE, CallerForm, read_caller, read_version
from oktivo.web.pages.playground.explanations import explain_call
from oktivo.web.pages.wizard.test_form import ToolTestForm, read_test_values
from tools_app.runtime import Call, Toolbox, decide, invoke, run_sync, wait_for_result
from tools_app.versions import list_versions

_VERSIONS_OFFERED = 20


@page(Scope.INVOKE)
def show_playground(request: ActorRequest) -> HttpResponse:
    actor = request.actor
    agents = name_agents(list_agents(actor))
    # Its calls are real, so which customer they are for is never guessed.
    spans_customers = list_agents(actor).values("customer").distinct().count() > 1
    usual = "" if spans_customers else next(iter(agents), "")
    if not (agent_id := request.GET.get("agent") or usual):
        return render(request, "playground/playground.html", {"agents": agents})
    toolbox = _open_toolbox(actor, agent_id, read_version(request))
    conversation_id = new_id("cnv")
    context = {
        "agents": agents,
        "agent_id": agent_id,
        "toolbox": toolbox,
        **_offer_versions(actor, toolbox),
        "tools": sorted(toolbox.tools.items()),
        "conversation_id": conversation_id,
        "caller": CallerForm(initial={"conversation_id": conversation_id}),
        "mode": "chat" if toolbox.agent.model and request.GET.get("mode") != "call" else "call",
        **(_offer_tool(toolbox, min(toolbox.tools), {}) if toolbox.tools else {}),
    }
    return render(request, "playground/playground.html", context)


@page(Scope.INVOKE, methods=FORM)
def call_tool(request: ActorRequest, agent_id: str) -> HttpResponse:
    """The form for one tool and, when that is sent, the card of its call."""
    version = read_version(request)
    toolbox = _open_toolbox(request.actor, agent_id, version)
    name = (request.POST or request.GET).get("tool", "")
    if name not in toolbox.tools:
        raise NotFound("This agent no longer has that tool. Reload the page")
    entered = read_test_values(request.POST)
    context = _offer_tool(toolbox, name, entered)
    if request.method == "POST" and (test_input := context["test_form"].to_test_input()):
        # A read-back's card sends the next turn, with the caller's answer.
        turn = request.POST.get("turn", 1) if context["spec"].read_back else None
        sent = Invocation.parse({"toolName": name, "turn": turn, **read_caller(request.POST)})
        call = Call(
            name, test_input.arguments, conversation_id=sent.conversation_id or "", source=SOURCE
        )
        call.user, call.variables = sent.user_fields, sent.variables or {}
        call.version, call.turn = version, sent.turn
        call.caller_said = request.POST.get("said", "")
        result = run_sync(lambda runtime: invoke(runtime, toolbox, call))
        context |= _describe_call(toolbox, name, result, json_text(test_input.arguments, indent=2))
        if sent.turn and result.ending.error == "read_back_required":
            same = {each.html_name: entered.get(each.name, "") for each in context["test_form"]}
            context["next_call"] = {**same, "tool": name, "turn": sent.turn + 1}
    return render(request, "playground/call_form.html#arguments", context)


@page(Scope.INVOKE, methods=POST)
def answer(request: ActorRequest, agent_id: str, confirmation_id: str) -> HttpResponse:
    actor = request.actor
    toolbox = _open_toolbox(actor, agent_id, read_version(request))
    approve = Decision.parse({"decision": request.POST.get("decision")}).decision == "approve"
    result = run_sync(
        lambda runtime: decide(runtime, actor, agent_id, confirmation_id, approve=approve)
    )
    return _replace_card(request, toolbox, result)


@page(Scope.INVOKE, methods=POST)
def show_result(request: ActorRequest, agent_id: str, log_id: str) -> HttpResponse:
    """A pending call's card asks this until the call has ended."""
    toolbox = _open_toolbox(request.actor, agent_id, read_version(request))
    result = run_sync(lambda runtime: wait_for_result(runtime, toolbox.agent_id, log_id, 0))
    if result.ending.outcome == "pending":
        return HttpResponse(status=204)
    return _replace_card(request, toolbox, result)


def _replace_card(request: ActorRequest, toolbox: Toolbox, result: CallResult) -> HttpResponse:
    name, arguments = request.POST.get("tool", ""), request.POST.get("arguments", "")
    card = _describe_call(toolbox, name, result, arguments)
    return render(request, "playground/card.html", card)


def _open_toolbox(actor: Actor, agent_id: str, version: int | None) -> Toolbox:
    return run_sync(lambda runtime: runtime.catalog.toolbox(actor, agent_id, version))


def _offer_versions(actor: Actor, toolbox: Toolbox) -> JsonObject:
    pinned = get_agent(actor, toolbox.agent_id).live_version
    published = list_versions(actor, toolbox.agent_id).values_list("number", flat=True)
    numbers = filter(None, {*published[:_VERSIONS_OFFERED], pinned, toolbox.version})
    return {"pinned": pinned, "versions": sorted(numbers, reverse=True)}


def _offer_tool(toolbox: Toolbox, name: str, entered: Mapping[str, str]) -> JsonObject:
    tool = toolbox.tools[name]
    test_form = ToolTestForm(tool.spec, entered, ())
    # Only arguments are asked for. Other values come from the pretend user and the conversation.
    test_form.fields = {
        key: field for key, field in test_form.fields.items() if key.startswith("argument.")
    }
    needs_caller = not (tool.wire_spec.traits.has_endpoint or tool.built_in or tool.spec.mock)
    return {"spec": tool.spec, "test_form": test_form, "needs_caller": needs_caller}


def _describe_call(toolbox: Toolbox, name: str, result: CallResult, arguments: str) -> JsonObject:
    about: JsonObject = {"name": name, "arguments": arguments}
    if tool := toolbox.tools.get(name):
        about |= {"displayName": tool.spec.title, "mock": tool.spec.mock}
    call = {**result.to_json(), **about}
    card: JsonObject = {"call": call, "explanation": explain_call(call), "is_open": True}
    if hold := result.confirmation:
        card["answer_url"] = reverse("playground:answer", args=[toolbox.agent_id, hold["id"]])
    if result.ending.outcome == "pending":
        card["result_url"] = reverse("playground:result", args=[toolbox.agent_id, result.log_id])
    return card
