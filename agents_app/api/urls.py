from django.urls import path

from agents_app.api import agents

urlpatterns = [
    path("agents", agents.AgentsView.as_view()),
    path("agents/<agent_id>", agents.AgentView.as_view()),
]
