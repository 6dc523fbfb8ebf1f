from django.urls import path

from oktivo.web.pages.imports import openapi

app_name = "imports"
urlpatterns = [
    # `oktivo.web.admission` names this path, to allow it a body of a document's size.
    path("tools/import/openapi", openapi.read_source, name="source"),
    path("tools/import/openapi/<draft_id>", openapi.pick_operations, name="pick"),
    path("tools/import/openapi/<draft_id>/operations", openapi.send_listing, name="operations"),
]
