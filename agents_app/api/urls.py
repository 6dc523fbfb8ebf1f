from django.urls import path

from agents_app.api import agents, versions

urlpatterns = [
    path("agents", agents.AgentsView.as_view()),
    path("agents/<agent_id>", agents.AgentView.as_view()),
    path("agents/<agent_id>/versions", versions.VersionsView.as_view()),
]
