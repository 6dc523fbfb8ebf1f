from django.urls import include, path

handler500 = "oktivo.console.failures.explain_failure"

urlpatterns = [
    path("api/v1/", include("oktivo.api_urls")),
    path("", include("oktivo.console.pages.urls")),
    path("", include("oktivo.console.overview")),
    path("", include("tools_app.mcp_servers.pages.urls")),
    path("", include("tools_app.pages.urls")),
    path("", include("tools_app.importing.pages.urls")),
    path("", include("tools_app.history_pages.urls")),
    path("", include("agents_app.pages.urls")),
    path("", include("agents_app.playground.urls")),
    path("", include("logs_app.pages.urls")),
]
