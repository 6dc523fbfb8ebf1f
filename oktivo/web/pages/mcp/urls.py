from django.urls import path

from oktivo.web.pages.mcp import connection, server

app_name = "mcp"
urlpatterns = [
    path("tools/new/mcp", connection.add_server, name="new"),
    path("tools/edit/mcp", server.edit, name="edit"),
    path("tools/edit/mcp/connection", connection.edit_connection, name="connection"),
    path("tools/edit/mcp/sync", server.sync, name="sync"),
    path("tools/edit/mcp/restore", server.restore, name="restore"),
    path("tools/edit/mcp/delete", server.remove, name="delete"),
]
