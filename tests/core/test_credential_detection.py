import pytest

from oktivo.core.credential_detection import is_literal_credential, move_credentials
from oktivo.core.importers import import_curl

KEY = "sk_live_9f8e7d6c5b4a3210"
HEX = "4be1a07c93d25f68b0e7a1c4d9f23b85"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-Clinic-Key", KEY),
        ("X-Clinic-Key", HEX),
        ("X-Key", "q7Lm2xTz9w"),
        ("X-Key", "kQzXwPbnRtLmVcYd"),
        ("practiceKey", "3f2b8c1e-7a4d-4e9b-b6c0-5d1f8a2e9c47"),
        ("DD-APPLICATION-KEY", "plainword"),
        ("consumer_key", "ck_1"),
        ("X-Api-Key-V2", "hunter"),
        ("X-Secret-Value", "hunter"),
        ("X-Partner-Auth", HEX),
        ("X-API-KEY-LIVE", HEX),
        ("token_prod", HEX),
        ("X-Clinic-Pw", "Tr0ub4dor&3"),
        ("X-Upstream", "Basic dXNlcjpwYXNzd29yZDEyMw=="),
        ("pwd", "Tr0ub4dor&3"),
        ("X-Clinic", KEY),
        ("X-Upstream", f"Bearer {HEX}"),
        ("X-Key", HEX + ":{{user.id}}"),
    ],
)
def test_a_credential_is_known_by_the_words_in_its_name_and_the_look_of_its_value(name, value):
    assert is_literal_credential(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sort_key", "name"),
        ("sort_key", "created_at_2024_descending"),
        ("key", "customerName"),
        ("issue_key", "CLINIC-1234"),
        ("date_key", "2031-06-11T15:00:00Z"),
        ("Idempotency-Key", HEX),
        ("page_token", HEX),
        ("X-Key-Id", HEX),
        ("X-Tenant-Id", HEX),
        ("token_type", "bearer"),
        ("plan", "Basic internationalization"),
        ("promo_code", "SUMMER2031SALE50OFF"),
        ("keyword", "task_live_updates_2031"),
        ("X-Clinic-Key", "{{clinic_key}}"),
        ("Authorization", "Bearer {{secrets.token}}"),
    ],
)
def test_an_ordinary_value_is_no_credential(name, value):
    assert not is_literal_credential(name, value)


def test_a_pasted_command_keeps_no_key_outside_auth():
    command = f"curl 'https://api.example.com/v?consumer_key={HEX}&sort_key=name' "
    tool = import_curl(command + f"-H 'X-Clinic-Key: {KEY}' -d 'clinic={KEY}2'").tool
    assert tool.pop("auth") == {
        "type": "api_key",
        "headerName": "X-Clinic-Key",
        "token": KEY,
        "secrets": {"consumer_key": HEX, "clinic": f"{KEY}2"},
    }
    assert tool["path"] == "/v?consumer_key={{secrets.consumer_key}}&sort_key=name"
    assert KEY not in str(tool)


def test_a_moved_value_keeps_its_placeholders_and_overwrites_no_secret_in_use():
    headers = [
        {"key": "X-Other", "value": "{{secrets.x_key}}"},
        {"key": "X-Key", "value": HEX + " {{user.id}}"},
    ]
    auth = {"type": "none", "secrets": {"x_key": "first"}}
    fields, _ = move_credentials({"headers": headers, "auth": auth})
    assert fields["headers"][1]["value"] == "{{secrets.x_key_2}} {{user.id}}"
    assert fields["auth"]["secrets"] == {"x_key": "first", "x_key_2": HEX}


def test_a_password_in_the_address_becomes_basic_auth_beside_the_named_secrets():
    secrets = {"secrets": {"pin": "1234"}}
    fields, _ = move_credentials(
        {"baseUrl": "https://ada:p%40ss:1@example.com/v1", "auth": {"type": "none", **secrets}}
    )
    assert fields["baseUrl"] == "https://example.com/v1"
    assert fields["auth"] == {"type": "basic", "username": "ada", "password": "p@ss:1", **secrets}
