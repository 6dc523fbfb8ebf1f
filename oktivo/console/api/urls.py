from django.urls import path

from oktivo.console.api import connections, organization, tokens

urlpatterns = [
    path("auth/token", tokens.TokenView.as_view()),
    path("auth/refresh", tokens.RefreshView.as_view()),
    path("connections", connections.ConnectionsView.as_view()),
    path("connections/<connection_id>", connections.ConnectionView.as_view()),
    path("connections/<connection_id>/restore", connections.RestoreSecretView.as_view()),
    path("customers", organization.CustomersView.as_view()),
    path(
        "customers/<customer_id>/users/<path:user_id>/credentials/<name>",
        connections.UserCredentialView.as_view(),
    ),
    path("signing-secret", organization.SigningSecretView.as_view()),
    path("signing-secret/rotate", organization.RotationView.as_view()),
    path("alerts", organization.AlertsView.as_view()),
]
