"""A parsed document, kept as the user's draft while they pick operations."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from oktivo.accounts.access import Actor
from oktivo.accounts.selectors import found
from oktivo.connections.encryption import decrypt, encrypt
from oktivo.core.errors import NotFound
from oktivo.core.ids import new_id
from oktivo.core.jsonvalue import JsonObject
from tools_app.models import Draft

_KEPT_FOR = timedelta(days=1)
_MOST_PER_PERSON = 5


def store_import(actor: Actor, state: JsonObject) -> str:
    newest = _list_own(actor).order_by("-id").values_list("id", flat=True)[: _MOST_PER_PERSON - 1]
    _list_own(actor).exclude(id__in=list(newest)).only("id").delete()
    return Draft.unscoped.create(
        id=new_id("imp"),
        organization_id=actor.organization_id,
        user_id=actor.id,
        sealed_state=encrypt(state),
        expires_at=timezone.now() + _KEPT_FOR,
    ).id


def get_import(actor: Actor, draft_id: str) -> JsonObject:
    try:
        draft = found(_list_own(actor).filter(expires_at__gt=timezone.now()), draft_id, "Import")
    except NotFound:
        raise NotFound("This import has been saved or has expired: start a new one") from None
    state: JsonObject = decrypt(draft.sealed_state)
    return state


def delete_import(actor: Actor, draft_id: str) -> None:
    _list_own(actor).filter(id=draft_id).delete()


def _list_own(actor: Actor) -> QuerySet[Draft]:
    own = Draft.unscoped.filter(organization_id=actor.organization_id, user_id=actor.id)
    return own.filter(id__startswith="imp_")
