from django.urls import path

from oktivo.web.pages.connect import callback, links, presets, sign_in

app_name = "connect"
urlpatterns = [
    path("integrations/new/preset", presets.add_from_preset, name="preset"),
    path("integrations/<connection_id>/connect", sign_in.connect, name="connection"),
    path("integrations/<connection_id>/connect-link", links.make_link, name="make-link"),
    path("integrations/<connection_id>/connect-link/delete", links.cancel, name="cancel-link"),
    path("connect/<token>", links.use_link, name="link"),
    path("oauth/callback", callback.finish_sign_in, name="callback"),
    path("oauth/callback/<slug:provider>", callback.finish_sign_in, name="callback"),
    path("oauth/client/<slug:provider>", sign_in.describe_client, name="client"),
]
