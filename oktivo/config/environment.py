"""Reads `OKTIVO_*` variables. A bad one ends the command with a sentence that names it.

No message repeats a value, since many hold a password.
"""

import os
from email.utils import parseaddr
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import parse_qsl, urlencode, urlsplit

from environ import Env


def refuse(name: str, problem: str) -> NoReturn:
    # Django would turn ImproperlyConfigured into a traceback, or into "Unknown command".
    raise SystemExit(f"OKTIVO_{name} {problem}")


def read_text(name: str) -> str:
    return os.environ.get(f"OKTIVO_{name}", "").strip()


def read_items(name: str) -> list[str]:
    return read_text(name).replace(",", " ").split()


def read_number(name: str, default: int, most: int) -> int:
    text = read_text(name) or str(default)
    if not text.isdecimal() or not 1 <= int(text) <= most:
        refuse(name, f"must be a whole number from 1 to {most}")
    return int(text)


def read_choice(name: str, *choices: str) -> str:
    if (text := read_text(name).lower()) and text not in choices:
        refuse(name, f"must be {' or '.join(choices)}")
    return text


def read_address(name: str) -> str:
    if (text := read_text(name)) and ("@" not in parseaddr(text)[1] or "\n" in text):
        refuse(name, "must be an email address")
    return text


def read_url(name: str, example: str, *schemes: str) -> str:
    if not (text := read_text(name)):
        return ""
    try:
        parts = urlsplit(text)
        is_sound = parts.scheme in schemes and "://" in text and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or "#" in text:
        hint = ". Percent-encode any @ : / ? # in the password" if "@" in text else ""
        refuse(name, f"must be a URL like {example}{hint}")
    return text


def read_oidc() -> tuple[str, str, str]:
    """The issuer, the client's id and its secret: all three, or none."""
    issuer = read_url("OIDC_ISSUER", "https://accounts.google.com", "https", "http")
    names = ("OIDC_ISSUER", "OIDC_CLIENT_ID", "OIDC_CLIENT_SECRET")
    missing = [name for name in names if not read_text(name)]
    if 0 < len(missing) < len(names):
        refuse(missing[0], "must be set too, for single sign-on")
    # Providers often show the discovery document's URL.
    issuer = issuer.removesuffix("/.well-known/openid-configuration")
    return issuer, read_text("OIDC_CLIENT_ID"), read_text("OIDC_CLIENT_SECRET")


def read_public_url() -> str:
    example = "https://tools.example.com"
    parts = urlsplit(url := read_url("PUBLIC_URL", example, "http", "https").rstrip("/").lower())
    if url and (not parts.hostname or parts.path or parts.query or parts.username):
        refuse("PUBLIC_URL", f"must be only a scheme, a host and perhaps a port, like {example}")
    # Browsers leave the usual port out of the Origin header.
    return url.removesuffix(":443" if parts.scheme == "https" else ":80")


def read_redis_url() -> str:
    url = read_url("REDIS_URL", "redis://host:6379/0", "redis", "rediss")
    if (parts := urlsplit(url)).scheme != "rediss":
        return url
    # Left to itself, Celery accepts any certificate.
    options = {"ssl_cert_reqs": "required", **dict(parse_qsl(parts.query))}
    level = options["ssl_cert_reqs"] = options["ssl_cert_reqs"].lower().removeprefix("cert_")
    if level not in ("required", "optional", "none"):
        refuse("REDIS_URL", "must have required, optional or none as its ssl_cert_reqs")
    options.setdefault("ssl_check_hostname", "false" if level == "none" else "true")
    return parts._replace(query=urlencode(options)).geturl()


def read_email() -> dict[str, Any]:
    example = "smtp+tls://user:password@host:587"
    url = read_url("EMAIL_URL", example, *Env.EMAIL_SCHEMES)
    return dict(Env.email_url_config(url or "consolemail://"))


def read_database(default_file: Path) -> dict[str, Any]:
    example = "postgres://user:password@host:5432/name or sqlite:////path/to/file"
    url = read_url("DATABASE_URL", example, "postgres", "postgresql", "sqlite")
    database: dict[str, Any] = Env.db_url_config(url) if url else {"NAME": str(default_file)}
    if database["NAME"] in ("", ":memory:"):
        refuse("DATABASE_URL", f"must name a database, like {example}")
    return database | (_postgres(database) if url.lower().startswith("postgres") else _sqlite())


def _sqlite() -> dict[str, Any]:
    options = {
        # A transaction that starts as a read can't wait for the write lock; it fails at once.
        "transaction_mode": "IMMEDIATE",
        "timeout": 5,
        # Without secure_delete, which only some builds default to, erased text stays in the file.
        "init_command": (
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON"
        ),
    }
    # Each new connection reads the whole schema, so a thread keeps its own.
    return {"ENGINE": "django.db.backends.sqlite3", "CONN_MAX_AGE": None, "OPTIONS": options}


def _postgres(database: dict[str, Any]) -> dict[str, Any]:
    if not (find_spec("psycopg") and find_spec("psycopg_pool")):
        refuse(
            "DATABASE_URL", "names PostgreSQL, whose driver is missing. Install oktivo[postgres]"
        )
    from oktivo.db.postgres.base import TimedConnection

    pool = {
        "connection_class": TimedConnection,
        "min_size": 1,
        "max_size": read_number("DATABASE_POOL_SIZE", 10, most=1000),
        "timeout": 5,
        # The pool's pauses double, so a long outage would be followed by as long a wait.
        "reconnect_timeout": 2,
    }
    return {
        "ENGINE": "oktivo.db.postgres",
        "STATEMENT_SECONDS": 30,
        # Such a cursor lives in a session, which a pooler may give to another client.
        "DISABLE_SERVER_SIDE_CURSORS": True,
        "OPTIONS": {"connect_timeout": 3, **database.get("OPTIONS", {}), "pool": pool},
    }
