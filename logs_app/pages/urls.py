from django.urls import path

from logs_app.pages import figures

app_name = "logs"
urlpatterns = [
    path("logs/figures", figures.show_agent_figures, name="figures"),
]
