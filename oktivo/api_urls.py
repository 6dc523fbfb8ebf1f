from django.urls import include, path, re_path

from oktivo.console.api import reference

urlpatterns = [
    path("", include("oktivo.console.api.urls")),
    path("", include("tools_app.api.urls")),
    path("", include("agents_app.api.urls")),
    path("", include("logs_app.api")),
    path("schema", reference.show_schema, name="api-schema"),
    path("docs", reference.show_docs, name="api-docs"),
    re_path("", reference.refuse_unknown_route),
]
