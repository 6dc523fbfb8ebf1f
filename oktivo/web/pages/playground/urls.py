from django.urls import path

from oktivo.web.pages.playground import chat, views

app_name = "playground"
urlpatterns = [
    path("playground", views.show_playground, name="home"),
    path("playground/<agent_id>/chat", chat.take_turn, name="chat"),
    path("playground/<agent_id>/call", views.call_tool, name="call"),
    path("playground/<agent_id>/confirmations/<confirmation_id>", views.answer, name="answer"),
    path("playground/<agent_id>/calls/<log_id>", views.show_result, name="result"),
]
