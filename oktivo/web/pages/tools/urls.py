from django.urls import path, register_converter

from oktivo.web.pages.tools import bindings, detail, index, packs, test_page
from oktivo.web.pages.wizard import views as wizard
from tools_app.packs.catalog import PACKS

register_converter(detail.ToolId, "tool")

app_name = "tools"
urlpatterns = [
    path("tools", index.show_tools, name="list"),
    path("tool-library", index.redirect_to_list),
    *(
        path(f"tools/{verb}/{family}", view, {"family": family}, name=f"{verb}-{family}")
        for verb, view in (("new", wizard.add_tool), ("edit", wizard.edit_tool))
        for family in ("client", "webhook")
    ),
    *(
        path(f"tools/packs/{slug}", packs.install, {"pack": pack}, name=f"pack-{slug}")
        for slug, pack in PACKS.items()
    ),
    path("tools/<tool:tool_id>", detail.show_tool, name="detail"),
    path("tools/<tool_id>/test", test_page.show_test_page, name="test"),
    path("tools/<tool_id>/active", index.switch, name="switch"),
    path("tools/<tool_id>/approve/<int:number>", bindings.approve, name="approve"),
    path("tools/<tool_id>/stop-both", index.stop_both, name="stop-both"),
    path("tools/<tool_id>/duplicate", index.duplicate, name="duplicate"),
    path("tools/<tool_id>/share", index.share, name="share"),
    path("tools/<tool_id>/delete", index.remove, name="delete"),
]
