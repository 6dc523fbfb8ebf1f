import re
from ipaddress import ip_address

import pytest

from oktivo.outbound.addresses import AddressPolicy, Blocked, is_public

NOT_PUBLIC = """
    0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 168.63.129.16 169.254.169.254 172.31.255.255 192.0.0.192
    192.0.2.1 192.88.99.2 192.168.1.1 198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 255.255.255.255
    :: ::1 ::7f00:1 ::ffff:127.0.0.1 ::ffff:8.8.8.8 ::ffff:0:7f00:1 64:ff9b::7f00:1 64:ff9b:1::1
    100:0:0:1::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 5f00::1 fd00::1 fe80::1 fec0::1 ff02::1
"""
PUBLIC = "8.8.8.8 100.128.0.1 172.32.0.1 223.255.255.255 2606:4700::1111 64:ff9b::808:808"


@pytest.mark.parametrize("address", NOT_PUBLIC.split() + PUBLIC.split())
def test_only_addresses_on_the_open_internet_are_public(address):
    assert is_public(ip_address(address)) == (address in PUBLIC.split())


@pytest.mark.parametrize(
    ("url", "cause", "target"),
    [
        ("http://API.example.com/x?key=1", "must use https", "api.example.com:80"),
        ("http://8.8.8.8", "must use https", "8.8.8.8:80"),
        ("http://127.0.0.1:8001/slots", "private", "127.0.0.1:8001"),
        ("https://10.0.0.7", "private", "10.0.0.7:443"),
        ("https://[0:0::1]:8443", "private", "[::1]:8443"),
        ("https://2130706433", "private", "2130706433:443"),
        ("https://0x7f.1", "private", "0x7f.1:443"),
        ("https://0177.0.0.1", "private", "0177.0.0.1:443"),
        ("https://127.1", "private", "127.1:443"),
        ("https://LocalHost.:3000", "private", "localhost.:3000"),
        ("https://app.localhost", "private", "app.localhost:443"),
    ],
)
def test_a_refusal_gives_advice_that_cures_it_for_that_port_only(url, cause, target):
    with pytest.raises(Blocked, match=cause) as refusal:
        AddressPolicy([]).check_url(url)
    assert f"add {target} to OKTIVO_ALLOWED_TARGETS" in str(refusal.value)
    AddressPolicy([target]).check_url(url)
    with pytest.raises(Blocked):
        AddressPolicy([target[:-1]]).check_url(url)


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        (" CRM.Internal ", "http://crm.internal:81", "http://x.crm.internal"),
        ("crm.internal : 80", "http://crm.internal", "http://crm.internal:81"),
        ("bücher.example", "http://BÜCHER.example", "http://bucher.example"),
        ("10.1.2.3/16", "http://10.1.200.1:9", "https://10.2.0.1"),
        ("127.0.0.1", "http://localhost:9", "http://127.0.0.2"),
        ("[::1]", "http://[::1]:9", "http://127.0.0.1"),
        ("FD00::/8", "http://[fd00::5]", "https://[fc00::5]"),
    ],
)
def test_an_allowed_target_opens_what_it_names_and_no_more(entry, allowed, refused):
    policy = AddressPolicy([entry])
    policy.check_url(allowed)
    policy.check_url("https://api.example.com")
    with pytest.raises(Blocked):
        policy.check_url(refused)


@pytest.mark.parametrize(
    "entry",
    [
        "",
        "*",
        "10.0.0.0/33",
        "10.0.0.300",
        "a b",
        "host:port",
        "host:99999",
        "http://host",
        "me@host",
    ],
)
def test_a_bad_entry_is_named(entry):
    with pytest.raises(ValueError, match=re.escape(f"OKTIVO_ALLOWED_TARGETS: {entry!r}")):
        AddressPolicy([entry])
