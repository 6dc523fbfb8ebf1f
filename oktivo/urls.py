from django.urls import include, path

handler500 = "oktivo.web.pages.server_error.explain_failure"

urlpatterns = [
    path("api/v1/", include("oktivo.web.api.urls")),
    path("", include("oktivo.web.pages.account.urls")),
    path("", include("oktivo.web.pages.settings.urls")),
    path("", include("oktivo.web.pages.connect.urls")),
    path("", include("oktivo.web.pages.overview.urls")),
    path("", include("oktivo.web.pages.mcp.urls")),
    path("", include("oktivo.web.pages.tools.urls")),
    path("", include("oktivo.web.pages.imports.urls")),
    path("", include("oktivo.web.pages.history.urls")),
    path("", include("oktivo.web.pages.agents.urls")),
    path("", include("oktivo.web.pages.playground.urls")),
    path("", include("oktivo.web.pages.logs.urls")),
]
