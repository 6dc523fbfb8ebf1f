from datetime import datetime
from typing import Self, cast

from pydantic import Field, model_validator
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
from oktivo.core.agent import TimeZone
from oktivo.core.api_model import ApiModel, Name, ReplyModel, Url
from oktivo.core.errors import Invalid
from oktivo.core.jsonvalue import JsonObject
from oktivo.web.api.base import ApiView, each, operation
from oktivo.web.one_time_links import connect_url
from tools_app.actions.new_customer import NewConnection, set_up_customer


class CustomerReply(ReplyModel):
    customer_uid: str
    name: str
    features: list[Feature]


class SlotFilling(ApiModel):
    """One of `auth`, `connectLink` and `connectionId`."""

    base_url: Url = ""
    auth: JsonObject | None = Field(None, description="A new connection's, as in /connections")
    connect_link: bool = Field(False, description="They sign in through the copied agent's app")
    connection_id: Name | None = Field(None, description="An organization-wide connection")

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if sum([self.auth is not None, self.connect_link, bool(self.connection_id)]) != 1:
            raise ValueError("Give one of auth, connectLink and connectionId")
        if self.connection_id and self.base_url:
            raise ValueError("Leave out baseUrl: that connection has its own")
        return self


class NewCustomerBody(CustomerFields):
    copy_of: Name | None = Field(None, description="An agent to copy for the customer")
    time_zone: TimeZone | None = Field(None, description="The copy's")
    connections: dict[Name, SlotFilling] = Field({}, max_length=50, description="By slot")


class NewCustomerReply(CustomerReply):
    agent_id: str | None = None
    connect_links: dict[str, str] = Field({}, description="By slot, a URL to send to the customer")
    warnings: list[str] = []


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
        "Add a customer", Scope.ORG_MANAGE, body=NewCustomerBody, reply=NewCustomerReply, status=201
    )
    def post(self, request: Request) -> Response:
        if not self.fields.keys() & {"copyOf", "timeZone", "connections"}:
            return self.reply(_present_customer(save_customer(self.actor, fields=self.fields)))
        wanted = NewCustomerBody.parse(self.fields)
        if not wanted.copy_of:
            raise Invalid.missing("copyOf")
        made = set_up_customer(
            self.actor,
            name=wanted.name,
            source_id=wanted.copy_of,
            slots={
                slot: each.connection_id or NewConnection(each.base_url, each.auth)
                for slot, each in wanted.connections.items()
            },
            time_zone=wanted.time_zone,
            features=wanted.features,
        )
        links = {slot: connect_url(request, token) for slot, token in made.link_tokens.items()}
        return self.reply(
            NewCustomerReply.model_construct(
                **dict(_present_customer(made.agent.customer)),
                agent_id=made.agent.id,
                connect_links=links,
                warnings=made.warnings,
            )
        )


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
