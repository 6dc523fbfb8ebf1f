from django.urls import path

from oktivo.web.pages.agents import bindings, connect, editor, index, runners, toolset, versions

app_name = "agents"
urlpatterns = [
    path("agents", index.show_agents, name="list"),
    path("agents/new", index.add_agent, name="add"),
    path("agents/<agent_id>", editor.edit_setup, name="setup"),
    path("agents/<agent_id>/delete", index.remove, name="delete"),
    path("agents/<agent_id>/voice", editor.edit_voice, name="voice"),
    path("agents/<agent_id>/tools", editor.edit_tools, name="tools"),
    path("agents/<agent_id>/tools/library", toolset.link_from_library, name="library"),
    path("agents/<agent_id>/tools/<tool_id>/unlink", toolset.unlink, name="unlink"),
    path("agents/<agent_id>/tools/<tool_id>/delete", toolset.delete_inline, name="delete-tool"),
    path("agents/<agent_id>/tools/<tool_id>/share", toolset.share_inline, name="share-tool"),
    path("agents/<agent_id>/slots", bindings.edit_bindings, name="bindings"),
    path("agents/<agent_id>/slots/new", bindings.add_binding, name="add-binding"),
    path("agents/<agent_id>/analysis", editor.show_analysis, name="analysis"),
    path("agents/<agent_id>/connect", connect.show_snippets, name="connect"),
    path("agents/<agent_id>/connect/<key_id>/revoke", connect.revoke, name="revoke-key"),
    path("agents/<agent_id>/runners", runners.show_runners, name="runners"),
    path("agents/<agent_id>/runners/command", runners.command_runner, name="command"),
    path("agents/<agent_id>/versions", versions.show_versions, name="versions"),
    path("agents/<agent_id>/versions/publish", versions.publish, name="publish"),
    path("agents/<agent_id>/versions/unpin", versions.pin, name="pin"),
    path("agents/<agent_id>/versions/<int:number>/pin", versions.pin, name="pin"),
]
