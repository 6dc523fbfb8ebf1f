from django.urls import path

from tools_app.pages import listing, trying, wizard

app_name = "tools"
urlpatterns = [
    path("tools", listing.show_tools, name="list"),
    path("tool-library", listing.leave_library),
    *(
        path(f"tools/{verb}/{family}", view, {"family": family}, name=f"{verb}-{family}")
        for verb, view in (("new", wizard.add_tool), ("edit", wizard.edit_tool))
        for family in ("client", "webhook")
    ),
    path("tools/<tool_id>/test", trying.try_tool, name="test"),
    path("tools/<tool_id>/active", listing.switch, name="switch"),
    path("tools/<tool_id>/stop-both", listing.stop_both, name="stop-both"),
    path("tools/<tool_id>/duplicate", listing.duplicate, name="duplicate"),
    path("tools/<tool_id>/delete", listing.remove, name="delete"),
]
