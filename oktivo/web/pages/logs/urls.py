from django.urls import path

from oktivo.web.pages.logs import attention, audit, calls, conversation, detail, export, stats

app_name = "logs"
urlpatterns = [
    path("logs", calls.show_calls, name="calls"),
    path("logs/attention", attention.show_waiting, name="attention"),
    path("logs/audit", audit.show_audit, name="audit"),
    path("logs/export", export.export_calls, name="export"),
    path("logs/figures", stats.show_agent_stats, name="figures"),
    path("logs/<log_id>", detail.show_call, name="call"),
    path("logs/<log_id>/conversation", conversation.show_conversation, name="conversation"),
    path("logs/<log_id>/erase", conversation.erase_from_page, name="erase"),
    path("logs/<log_id>/resend", detail.resend, name="resend"),
    path("logs/<log_id>/settle", attention.settle, name="settle"),
]
