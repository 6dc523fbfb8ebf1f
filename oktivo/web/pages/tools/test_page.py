"""The page for testing a saved tool. It doesn't need the right to change the tool."""

from django.http import HttpResponse
from django.shortcuts import render

from agents_app.selectors import list_agent_names
from oktivo.accounts.access import Feature, Scope
from oktivo.web.pages.base import FORM, ActorRequest, page
from oktivo.web.pages.forms import errors_onto
from oktivo.web.pages.tool_types import edit_url
from oktivo.web.pages.wizard.replies import present_result
from oktivo.web.pages.wizard.test_form import ToolTestForm, read_test_values, require_warning
from tools_app.actions.tool_tests import run_tool_test
from tools_app.selectors import can_change, get_tool


@page(Scope.TOOLS_WRITE, Feature.DYNAMIC_TOOLS, methods=FORM)
def show_test_page(request: ActorRequest, tool_id: str) -> HttpResponse:
    actor = request.actor
    tool = get_tool(actor, tool_id)
    users = {"id": tool.agent_id} if tool.agent_id else {"links__tool": tool}
    agents = list_agent_names(actor).filter(**users)
    form = ToolTestForm(tool.spec, read_test_values(request.POST), list(agents))
    context = {
        "tool": tool,
        "spec": tool.spec,
        "test_form": form,
        "edit_url": can_change(actor, tool) and edit_url(tool),
    }
    if request.method == "POST":
        with errors_onto(form):
            require_warning(tool.spec, request.POST)
            if test_input := form.to_test_input():
                result = run_tool_test(actor, tool=tool, test_input=test_input)
                context |= {"result": present_result(result), "for_model": result["result"]}
    return render(request, f"tools/test.html{'#form' if request.htmx else ''}", context)
