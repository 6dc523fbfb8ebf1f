from django.urls import URLPattern, path, re_path

from oktivo.web.api import (
    agents,
    configuration,
    connect_links,
    connections,
    history,
    imports,
    internal,
    keys,
    links,
    logs,
    mcp_servers,
    organization,
    reference,
    tokens,
    tools,
    versions,
)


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
    path("auth/token", tokens.TokenView.as_view()),
    path("auth/refresh", tokens.RefreshView.as_view()),
    path("connections", connections.ConnectionsView.as_view()),
    path("connections/<connection_id>", connections.ConnectionView.as_view()),
    path("connections/<connection_id>/connect-link", connect_links.ConnectLinkView.as_view()),
    path("connections/<connection_id>/restore", connections.RestoreSecretView.as_view()),
    path("config", configuration.ConfigView.as_view()),
    path("config/apply", configuration.ApplyView.as_view()),
    path("api-keys", keys.KeysView.as_view()),
    path("api-keys/<key_id>", keys.KeyView.as_view()),
    path("customers", organization.CustomersView.as_view()),
    path("customers/<customer_id>", organization.CustomerView.as_view()),
    path(
        "customers/<customer_id>/users/<path:user_id>/credentials/<name>",
        connections.UserCredentialView.as_view(),
    ),
    path("signing-secret", organization.SigningSecretView.as_view()),
    path("signing-secret/rotate", organization.RotationView.as_view()),
    path("alerts", organization.AlertsView.as_view()),
    path("shared-tools", tools.SharedToolsView.as_view()),
    path("shared-tools/import/openapi", imports.OpenApiView.as_view()),
    path("shared-tools/assignments", links.AllAssignmentsView.as_view()),
    path("shared-tools/<tool_id>/assignments", links.AssignmentsView.as_view()),
    *_one_tool("shared-tools", is_shared=True),
    path("dynamic-tools", tools.InlineToolsView.as_view()),
    path("dynamic-tools/import/curl", imports.CurlView.as_view()),
    path("dynamic-tools/verify", tools.VerifyView.as_view()),
    path("dynamic-tools/<tool_id>/share", tools.ShareView.as_view()),
    *_one_tool("dynamic-tools", is_shared=False),
    path("agents/<agent_id>/linked-tools", links.LinkedToolsView.as_view()),
    path("agents/<agent_id>/linked-tools/<tool_id>", links.LinkedToolView.as_view()),
    path("mcp-servers", mcp_servers.ServersView.as_view()),
    path("mcp-servers/<server_id>", mcp_servers.ServerView.as_view()),
    path("mcp-servers/<server_id>/sync", mcp_servers.SyncView.as_view()),
    path("mcp-servers/<server_id>/restore", mcp_servers.RestoreServerSecretView.as_view()),
    path("internal/agent-tools/<agent_id>", internal.AgentToolsView.as_view()),
    path("internal/dynamic-tool-logs", internal.ReportsView.as_view()),
    path("internal/scripts/migrate-shared-tools", internal.MigrationView.as_view()),
    path("internal/scripts/migration/shared-tools/status", internal.MigrationStatusView.as_view()),
    path("agents", agents.AgentsView.as_view()),
    path("agents/<agent_id>", agents.AgentView.as_view()),
    path("agents/<agent_id>/versions", versions.VersionsView.as_view()),
    path("dynamic-tool-logs", logs.LogsView.as_view()),
    path("dynamic-tool-logs/<log_id>", logs.LogView.as_view()),
    path("erasures", logs.ErasuresView.as_view()),
    path("schema", reference.show_schema, name="api-schema"),
    path("docs", reference.show_docs, name="api-docs"),
    re_path("", reference.refuse_unknown_route),
]
