"""Standard Webhooks signatures, by which an endpoint knows that a request is ours."""

import base64
import os
from collections.abc import Sequence
from datetime import datetime

from standardwebhooks import Webhook

from oktivo.core.http import Header


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()


def signature_headers(
    secrets: Sequence[str], message_id: str, body: bytes, now: datetime
) -> tuple[Header, ...]:
    """Sign with every secret, so that during a rotation the endpoint may know either."""
    signatures = [Webhook(secret).sign(message_id, now, body) for secret in secrets]
    return (
        ("webhook-id", message_id),
        ("webhook-timestamp", str(int(now.timestamp()))),
        ("webhook-signature", " ".join(signatures)),
    )
