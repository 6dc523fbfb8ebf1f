from django.urls import URLPattern, path

from tools_app.api import history, imports, internal, links, mcp_servers, tools


def _one_tool(prefix: str, *, is_shared: bool) -> list[URLPattern]:
    views = {
        "": tools.ToolView,
        "/test": tools.TestView,
        "/revisions": history.RevisionsView,
        "/restore": history.RestoreView,
        "/check": history.CheckView,
    }
    return [
        path(f"{prefix}/<tool_id>{suffix}", view.as_view(is_shared=is_shared))
        for suffix, view in views.items()
    ]


urlpatterns = [
    path("shared-tools", tools.SharedToolsView.as_view()),
    path("shared-tools/import/openapi", imports.OpenApiView.as_view()),
    path("shared-tools/assignments", links.AllAssignmentsView.as_view()),
    path("shared-tools/<tool_id>/assignments", links.AssignmentsView.as_view()),
    *_one_tool("shared-tools", is_shared=True),
    path("dynamic-tools", tools.InlineToolsView.as_view()),
    path("dynamic-tools/import/curl", imports.CurlView.as_view()),
    path("dynamic-tools/verify", tools.VerifyView.as_view()),
    *_one_tool("dynamic-tools", is_shared=False),
    path("agents/<agent_id>/linked-tools", links.LinkedToolsView.as_view()),
    path("agents/<agent_id>/linked-tools/<tool_id>", links.LinkedToolView.as_view()),
    path("mcp-servers", mcp_servers.ServersView.as_view()),
    path("mcp-servers/<server_id>", mcp_servers.ServerView.as_view()),
    path("mcp-servers/<server_id>/sync", mcp_servers.SyncView.as_view()),
    path("mcp-servers/<server_id>/restore", mcp_servers.RestoreSecretView.as_view()),
    path("internal/agent-tools/<agent_id>", internal.AgentToolsView.as_view()),
    path("internal/dynamic-tool-logs", internal.ReportsView.as_view()),
    path("internal/scripts/migrate-shared-tools", internal.MigrationView.as_view()),
    path("internal/scripts/migration/shared-tools/status", internal.MigrationStatusView.as_view()),
]
