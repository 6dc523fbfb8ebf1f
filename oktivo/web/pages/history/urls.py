from django.urls import path

from oktivo.web.pages.history import deleted, revisions

app_name = "history"
urlpatterns = [
    path("tools/deleted", deleted.show_deleted, name="deleted"),
    path("tools/deleted/<tool_id>/restore", deleted.undelete, name="undelete"),
    path("tools/deleted/<tool_id>/switch", deleted.switch, name="switch"),
    path("tools/<tool_id>/history", revisions.show_history, name="revisions"),
    path("tools/<tool_id>/history/restore", revisions.restore, name="restore"),
]
