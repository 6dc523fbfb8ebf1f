from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from oktivo.outbound.signing import new_signing_secret, signature_headers


def test_during_a_rotation_either_secret_verifies_and_no_other():
    old, new, other = (new_signing_secret() for _ in range(3))
    body = '{"name": "Zoë"}'.encode()
    headers = dict(signature_headers([new, old], "call_1", body, datetime.now(UTC)))
    assert Webhook(old).verify(body, headers) == {"name": "Zoë"}
    assert Webhook(new).verify(body, headers) == {"name": "Zoë"}
    with pytest.raises(WebhookVerificationError):
        Webhook(other).verify(body, headers)
    with pytest.raises(WebhookVerificationError):
        Webhook(new).verify(body + b" ", headers)
