from datetime import datetime
from typing import cast

from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from logs_app.alerts import AlertChanges, AlertsReply, show_alert_settings, update_alert_settings
from oktivo.accounts.access import Feature, Scope
from oktivo.accounts.actions import CustomerFields, delete_customer, save_customer
from oktivo.accounts.models import Customer
from oktivo.accounts.selectors import get_customer, list_customers
from oktivo.connections.signing_secrets import (
    SigningSecrets,
    rotate_signing_secret,
    show_signing_secrets,
)
from oktivo.core.api_model import ApiModel, Name, ReplyModel
from oktivo.web.api.base import ApiView, each, operation


class CustomerReply(ReplyModel):
    customer_uid: str
    name: str
    features: list[Feature]


class SigningOwner(ApiModel):
    customer_uid: Name | None = Field(None, description="Left out, the organization's own")


class SigningReply(ReplyModel):
    secret: str
    previous_retires_at: datetime | None


class CustomersView(ApiView):
    @operation("List customers", Scope.AGENTS_READ, reply=CustomerReply, is_paged=True)
    def get(self, request: Request) -> Response:
        return self.page(list_customers(self.actor), each(_present_customer))

    @operation(
        "Add a customer", Scope.ORG_MANAGE, body=CustomerFields, reply=CustomerReply, status=201
    )
    def post(self, request: Request) -> Response:
        return self.reply(_present_customer(save_customer(self.actor, fields=self.fields)))


class CustomerView(ApiView):
    @operation("Get a customer", Scope.AGENTS_READ, reply=CustomerReply)
    def get(self, request: Request, customer_id: str) -> Response:
        return self.reply(_present_customer(get_customer(self.actor, customer_id)))

    @operation(
        "Update a customer",
        Scope.ORG_MANAGE,
        body=CustomerFields,
        is_partial=True,
        reply=CustomerReply,
    )
    def patch(self, request: Request, customer_id: str) -> Response:
        customer = save_customer(self.actor, fields=self.fields, customer_id=customer_id)
        return self.reply(_present_customer(customer))

    @operation("Delete a customer that has nothing left", Scope.ORG_MANAGE)
    def delete(self, request: Request, customer_id: str) -> Response:
        delete_customer(self.actor, customer_id=customer_id)
        return self.reply(None)


class SigningSecretView(ApiView):
    @operation("Get the signing secret", Scope.ORG_MANAGE, query=SigningOwner, reply=SigningReply)
    def get(self, request: Request) -> Response:
        customer_id = self.query(SigningOwner).customer_uid
        return self.reply(_present_secrets(show_signing_secrets(self.actor, customer_id)))


class RotationView(ApiView):
    @operation(
        "Replace the signing secret", Scope.ORG_MANAGE, query=SigningOwner, reply=SigningReply
    )
    def post(self, request: Request) -> Response:
        # A customer that is named in the body must not rotate the organization's secret.
        named = (
            self.query(SigningOwner).customer_uid or SigningOwner.parse(self.fields).customer_uid
        )
        return self.reply(_present_secrets(rotate_signing_secret(self.actor, named)))


class AlertsView(ApiView):
    @operation("See where alerts go", Scope.ORG_MANAGE, reply=AlertsReply)
    def get(self, request: Request) -> Response:
        return self.reply(show_alert_settings(self.actor))

    @operation("Change where alerts go", Scope.ORG_MANAGE, body=AlertChanges, reply=AlertsReply)
    def put(self, request: Request) -> Response:
        return self.reply(update_alert_settings(self.actor, changes=self.fields))

    patch = put


def _present_customer(customer: Customer) -> CustomerReply:
    features = cast(list[Feature], sorted(customer.active_features))
    return CustomerReply.model_construct(
        customer_uid=customer.id, name=customer.name, features=features
    )


def _present_secrets(secrets: SigningSecrets) -> SigningReply:
    # The last is the previous secret or, with none, the current one, which has no such time.
    return SigningReply.model_construct(secret=secrets[0][0], previous_retires_at=secrets[-1][1])
