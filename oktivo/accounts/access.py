"""Who is acting, and what they may do. Pages, the API and the call routes all ask here."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from django.db.models import Model, Q, QuerySet

from oktivo.core.errors import Forbidden

M = TypeVar("M", bound=Model)


class Scope(StrEnum):
    TOOLS_READ = "tools:read"
    TOOLS_WRITE = "tools:write"
    AGENTS_READ = "agents:read"
    AGENTS_WRITE = "agents:write"
    LOGS_READ = "logs:read"
    LOGS_WRITE = "logs:write"
    INVOKE = "invoke"
    ORG_MANAGE = "org:manage"


class Feature(StrEnum):
    DYNAMIC_TOOLS = "dynamic_tools"
    IVR_CALL_TRANSFER = "ivr_call_transfer"


ALL_SCOPES = frozenset(Scope)
READ_SCOPES = frozenset({Scope.TOOLS_READ, Scope.AGENTS_READ, Scope.LOGS_READ})


@dataclass(frozen=True, slots=True)
class Actor:
    organization_id: str
    # The user's or key's id, and how the audit trail names them.
    id: str
    label: str
    scopes: frozenset[Scope]
    features: frozenset[str]
    customer_id: str | None = None
    agent_id: str | None = None
    user_id: str | None = None
    is_org_admin: bool = False
    is_superadmin: bool = False
    # When the actor's token expires, in Unix seconds.
    expires_at: float | None = None

    def require(self, scope: Scope | None, feature: Feature | None = None) -> None:
        if scope and scope not in self.scopes:
            if self.user_id:
                raise Forbidden("Your role can only view: ask an org admin for more")
            raise Forbidden(f"This key lacks the scope {scope}")
        if feature:
            require_feature(self.features, feature)

    def require_org_admin(self) -> None:
        if not self.is_org_admin:
            raise Forbidden("Only an org admin can do this")

    def require_superadmin(self) -> None:
        if not self.is_superadmin:
            raise Forbidden("Only a superadmin can do this")

    def require_whole_organization(self) -> None:
        if self.customer_id:
            raise Forbidden("Only an org admin, or a key for the whole organization, can do this")

    def require_whole_customer(self) -> None:
        if self.agent_id:
            raise Forbidden("This key is limited to one agent")

    def owned(self, rows: QuerySet[M], *, agent_field: str = "") -> QuerySet[M]:
        """The rows of the actor's organization, customer and, given its field, agent."""
        rows = rows.filter(organization_id=self.organization_id)
        if self.customer_id:
            rows = rows.filter(customer_id=self.customer_id)
        if self.agent_id and agent_field:
            rows = rows.filter(**{agent_field: self.agent_id})
        return rows

    def owned_or_shared(self, rows: QuerySet[M]) -> QuerySet[M]:
        """Like `owned`, plus the organization-wide rows."""
        rows = rows.filter(organization_id=self.organization_id)
        if self.customer_id:
            rows = rows.filter(Q(customer_id=self.customer_id) | Q(customer_id=None))
        return rows

    def can_change(self, customer_id: str | None) -> bool:
        """Whether the actor may change that customer's rows, or organization-wide ones."""
        return not self.agent_id and self.customer_id in (None, customer_id)

    def sees_agent(self, organization_id: str, customer_id: str, agent_id: str) -> bool:
        return (
            self.organization_id == organization_id
            and self.customer_id in (None, customer_id)
            and self.agent_id in (None, agent_id)
        )


def require_feature(features: frozenset[str], feature: Feature) -> None:
    if feature not in features:
        raise Forbidden(
            f"The feature {feature} is off. A superadmin adds it to the organization's plan, "
            "and an org admin switches it on for a customer"
        )


def system_actor(organization_id: str, label: str) -> Actor:
    """Oktivo itself, acting for an operator's command or a job."""
    features = frozenset(Feature)
    return Actor(organization_id, "system", label, ALL_SCOPES, features, is_org_admin=True)
