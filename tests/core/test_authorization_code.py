from urllib.parse import parse_qs, urlsplit

import pytest

from oktivo.core.authorization_code import authorization_url, code_challenge, exchange_form
from oktivo.core.errors import Invalid
from oktivo.core.oauth_presets import instance_origin, service_name

SALESFORCE = "https://login.salesforce.com/services/oauth2/token"


def test_the_challenge_is_that_of_the_rfcs_example():
    verifier = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
    assert code_challenge(verifier) == "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"


def test_parameters_stay_text_and_cant_replace_what_protects_the_flow():
    url = authorization_url(
        "https://id.example.com/auth?p=b2c&state=fixed#top",
        {"scope": "a b&c=d", "code_challenge_method": "plain", "redirect_uri": "https://other"},
        redirect_uri="https://oktivo.example/back",
        state="ours",
        verifier="v",
    )
    assert parse_qs(urlsplit(url).query) == {
        "p": ["b2c"],
        "scope": ["a b&c=d"],
        "state": ["ours"],
        "response_type": ["code"],
        "redirect_uri": ["https://oktivo.example/back"],
        "code_challenge": [code_challenge("v")],
        "code_challenge_method": ["S256"],
    }


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        ({"error": "access_denied", "code": "c"}, "Access wasn't allowed"),
        ({"error": "invalid_scope"}, "The provider refused the sign-in (invalid_scope)"),
        ({"error": "Phone 555 0100"}, "The provider refused the sign-in"),
        ({}, "The provider refused the sign-in"),
    ],
)
def test_a_callback_without_a_code_is_explained(callback, message):
    with pytest.raises(Invalid) as refusal:
        exchange_form(callback, "https://oktivo.example/back", "v")
    assert refusal.value.message == message


@pytest.mark.parametrize(
    ("token_url", "instance_url", "origin"),
    [
        (SALESFORCE, "https://Acme.my.salesforce.com/", "https://acme.my.salesforce.com"),
        (SALESFORCE, "https://acme.salesforce.com.example.com", ""),
        (SALESFORCE, "http://acme.my.salesforce.com", ""),
        (SALESFORCE, None, ""),
        ("https://id.example.com/token", "https://acme.my.salesforce.com", ""),
    ],
)
def test_only_salesforce_names_its_own_origin(token_url, instance_url, origin):
    assert instance_origin(token_url, instance_url) == origin


def test_a_service_is_named_by_where_the_person_is_sent():
    assert service_name("https://accounts.google.com/o/oauth2/auth") == "Google"
    assert service_name("https://google.example.com/auth") == "google.example.com"
