"""Which addresses may be called: public ones over https, and those that the operator lists."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

from yarl import URL

from oktivo.core.origins import origin_of, split_url

Address = IPv4Address | IPv6Address

# Our own table, from IANA's special-purpose registries: `is_global` lets multicast, NAT64 and
# more through, and its answers differ between Python releases.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's host agent, which is in no registry
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/4",
        "240.0.0.0/4",
        "2001::/23",
        "2001:db8::/32",
        "2002::/16",
        "3fff::/20",
    )
]
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")


class Blocked(ValueError):
    """The policy refuses an address.

    The message gives the cause and the fix, and is safe to show.
    """


class Target(NamedTuple):
    host: str
    port: int
    secure: bool = True

    @property
    def is_localhost(self) -> bool:
        return f".{self.host}".rstrip(".").endswith(".localhost")

    def blocked(self, cause: str) -> Blocked:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return Blocked(f"{cause}. To allow it, add {host}:{self.port} to OKTIVO_ALLOWED_TARGETS")


class AddressPolicy:
    def __init__(self, allowed_targets: Sequence[str], warm_up: str = "off") -> None:
        self._warm_up = warm_up
        self._hosts: set[tuple[str, int | None]] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in allowed_targets:
            self._allow(entry)
        self.check_origin = lru_cache(maxsize=4096)(self._check_origin)

    def check_url(self, url: str) -> None:
        """Judge what can be seen without DNS. The sender judges the rest when it dials."""
        try:
            origin = origin_of(url)
        except ValueError as error:
            raise Blocked(str(error)) from None
        self.check_origin(origin)

    def may_warm(self, url: str) -> bool:
        """Whether the URL may be reached before any call asks for it. No name is looked up."""
        with suppress(ValueError):
            host = self.check_origin(origin_of(url)).host
            if self._warm_up == "loopback":
                return ip_address(host).is_loopback
            return self._warm_up == "on"
        return False

    def check_address(self, target: Target, address: Address) -> None:
        """Judge one address that the target's host stands for."""
        if self._is_listed(target) or any(address in network for network in self._networks):
            return
        if not is_public(address):
            verb = "is" if _literal(target.host) else "points to"
            raise target.blocked(f"{target.host} {verb} a private or reserved address")
        if not target.secure:
            raise _needs_https(target)

    def _check_origin(self, origin: str) -> Target:
        url = URL(origin)
        target = Target(url.raw_host or "", url.port or 0, url.scheme == "https")
        if address := _literal("127.0.0.1" if target.is_localhost else target.host):
            self.check_address(target, address)
        elif not (target.secure or self._is_listed(target) or self._networks):
            # With a network listed, only DNS can tell whether the name lies inside it.
            raise _needs_https(target)
        return target

    def _is_listed(self, target: Target) -> bool:
        host = target.host.rstrip(".")
        return (host, target.port) in self._hosts or (host, None) in self._hosts

    def _allow(self, entry: str) -> None:
        text = ":".join(part.strip() for part in entry.split(":"))
        with suppress(ValueError):
            self._networks.append(ip_network(text.strip("[]"), strict=False))
            return
        with suppress(ValueError):
            # A scheme without a default port keeps `:80` and `:443` as they were written.
            url = URL(f"tcp://{text}")
            host = (url.raw_host or "").rstrip(".")
            mistyped_address = host.replace(".", "").isdigit() and not _literal(host)
            if not (split_url(f"https://{text}")[1] or mistyped_address):
                self._hosts.add((host, url.explicit_port))
                return
        raise ValueError(
            f"OKTIVO_ALLOWED_TARGETS: {entry.strip()!r} isn't a host, a host:port or a network "
            "such as 10.0.0.0/8"
        )


def is_public(address: Address) -> bool:
    if address in _NAT64:
        address = IPv4Address(address.packed[-4:])
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return not any(address in network for network in _NOT_PUBLIC)


def _literal(host: str) -> Address | None:
    """The address that a host spells, counting the C library's `127.1` and `0x7f000001`."""
    with suppress(ValueError, OSError):
        return ip_address(host if ":" in host else socket.inet_aton(host.rstrip(".")))
    return None


def _needs_https(target: Target) -> Blocked:
    return target.blocked("The URL must use https: plain http isn't encrypted")
