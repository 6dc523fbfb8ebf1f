"""curl's options: which affect the request, which are ignored, and which are refused."""

from collections.abc import Iterator
from dataclasses import dataclass

from oktivo.core.errors import Invalid
from oktivo.core.importers.curl.shell import straighten_option

_SHORT = {
    "A": "user-agent", "b": "cookie", "C": "continue-at", "c": "cookie-jar", "D": "dump-header",
    "d": "data", "E": "cert", "e": "referer", "F": "form", "G": "get", "g": "globoff",
    "H": "header", "I": "head", "K": "config", "k": "insecure", "L": "location", "m": "max-time",
    "o": "output", "P": "ftp-port", "Q": "quote", "r": "range", "T": "upload-file",
    "t": "telnet-option", "U": "proxy-user", "u": "user", "w": "write-out", "X": "request",
    "x": "proxy", "Y": "speed-limit", "y": "speed-time", "z": "time-cond", ":": "next",
}  # fmt: skip
_SWITCHES = ("get", "globoff", "path-as-is", "basic")
_VALUES = (
    "cookie", "data", "data-ascii", "data-binary", "data-raw", "data-urlencode", "form",
    "form-string", "header", "json", "oauth2-bearer", "range", "referer", "request", "url",
    "url-query", "user", "user-agent",
)  # fmt: skip
# These options are listed only so that their values aren't taken for URLs.
_IGNORED_VALUES = (
    "abstract-unix-socket", "alt-svc", "cacert", "capath", "cert", "cert-type", "ciphers",
    "connect-timeout", "connect-to", "continue-at", "cookie-jar", "create-file-mode", "crlfile",
    "curves", "delegation", "dns-interface", "dns-ipv4-addr", "dns-ipv6-addr", "dns-servers",
    "doh-url", "dump-header", "ech", "engine", "etag-compare", "etag-save", "expect100-timeout",
    "ftp-port", "happy-eyeballs-timeout-ms", "hsts", "interface", "ip-tos", "keepalive-cnt",
    "keepalive-time", "key", "key-type", "libcurl", "limit-rate", "local-port", "login-options",
    "max-filesize", "max-redirs", "max-time", "netrc-file", "noproxy", "output", "output-dir",
    "parallel-max", "pass", "pinnedpubkey", "preproxy", "proto", "proto-default", "proto-redir",
    "proxy", "proxy-cacert", "proxy-capath", "proxy-cert", "proxy-cert-type", "proxy-ciphers",
    "proxy-header", "proxy-key", "proxy-key-type", "proxy-pass", "proxy-service-name", "proxy-user",
    "quote", "rate", "resolve", "retry", "retry-delay", "retry-max-time", "service-name", "socks4",
    "socks4a", "socks5", "socks5-hostname", "speed-limit", "speed-time", "stderr", "telnet-option",
    "time-cond", "tls-max", "tls13-ciphers", "tlsauthtype", "tlspassword", "tlsuser", "trace",
    "trace-ascii", "trace-config", "unix-socket", "write-out",
)  # fmt: skip
_NO_SUCH_AUTH = "is a kind of authentication that tools lack: use a bearer token, key or basic"
_REFUSED = {
    "upload-file": "uploads a file, and a tool can't send files",
    "config": "reads options from a file: paste them into the command instead",
    "head": "sends HEAD, and a tool's method is GET, POST, PUT, PATCH or DELETE",
    "next": "sends multiple requests: paste one URL at a time",
    "request-target": "replaces the URL's path: write it into the URL instead",
    "variable": "defines a curl variable: write its value into the command instead",
    **dict.fromkeys(("digest", "ntlm", "negotiate", "aws-sigv4"), _NO_SUCH_AUTH),
}
_CONSEQUENCES = {
    "location": "redirects are never followed",
    "insecure": "certificates are always checked",
    "cert": "client certificates aren't supported",
    "proxy": "requests go straight to the endpoint",
    "max-time": "set the tool's timeout instead",
    "retry": "switch on the tool's retries instead",
}


@dataclass(frozen=True, slots=True)
class CurlOptions:
    # By long name, in the order written.
    used: list[tuple[str, str]]
    warnings: list[str]

    def all(self, name: str) -> list[str]:
        return [value for each, value in self.used if each == name]

    def last(self, name: str) -> str | None:
        return next(reversed(self.all(name)), None)


def read_options(words: list[str]) -> CurlOptions:
    """Raises `Invalid` for an option whose loss would change the request."""
    used, ignored = [], {}
    for written, name, value in _split_options(iter(words)):
        if name in _VALUES or name in _SWITCHES:
            used.append((name, value))
        else:
            ignored[written] = _CONSEQUENCES.get(name)
    warnings = [f"Ignored {written}: {why}" for written, why in ignored.items() if why]
    if others := [written for written, why in ignored.items() if not why]:
        warnings.append(f"Ignored {', '.join(others)}")
    return CurlOptions(used, warnings)


def _split_options(words: Iterator[str]) -> Iterator[tuple[str, str, str]]:
    """Each option as it was written, its long name, and its value."""
    for word in map(straighten_option, words):
        if word == "--":
            yield from (("", "url", url) for url in words)
        elif word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            yield _complete(f"--{name}", name, value if has_value else None, words)
        elif word.startswith("-"):
            for index, letter in enumerate(word[1:], start=2):
                name = _SHORT.get(letter, "")
                if _takes_value(name):
                    yield _complete(f"-{letter}", name, word[index:] or None, words)
                    break
                yield _complete(f"-{letter}", name, None, words)
        elif word.strip():
            yield "", "url", word


def _takes_value(name: str) -> bool:
    return name in _VALUES or name in _IGNORED_VALUES


def _complete(
    written: str, name: str, value: str | None, words: Iterator[str]
) -> tuple[str, str, str]:
    if name in _REFUSED:
        spelled = written if written.startswith("--") else f"{written} (--{name})"
        raise Invalid(f"{spelled} {_REFUSED[name]}")
    if value is None and _takes_value(name) and (value := next(words, None)) is None:
        raise Invalid(f"{written} needs a value after it")
    return written, name, value or ""
