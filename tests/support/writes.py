"""What the tests of writes share."""

from datetime import timedelta

from django.db.models import F

from tools_app.models import Claim

SLOT = {"slot": "S7"}
# The claim's commit counts against a write's deadline, and a busy disk can take seconds over it.
SHORT_MS = 3000


def age(result, **span):
    """Lets time pass for the conversation of this write."""
    key = Claim.unscoped.get(id=result["logId"]).conversation_key
    times = ("created_at", "ends_at", "questioned_at")
    claims = Claim.unscoped.filter(conversation_key=key)
    claims.update(**{name: F(name) - timedelta(**span) for name in times})
