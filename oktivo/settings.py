"""Settings, from `OKTIVO_*` variables. Every default is safe for production."""

import secrets
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from cryptography.fernet import Fernet
from csp.constants import NONE, SELF

from oktivo.datadir import open_data_dir, read_or_generate

# Lets annotations subscript Django's classes, as in `Field[Any, Any]`.
django_stubs_ext.monkeypatch()

env = environ.Env()


def _text(name: str) -> str:
    return str(env.str(f"OKTIVO_{name}", default="")).strip()


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _shipped(folder: str) -> Path:
    """A wheel has the folder inside the package; a checkout has it beside."""
    inside = Path(__file__).parent / folder
    return inside if inside.is_dir() else inside.parent.parent / folder


# Oktivo's own

DATA_DIR = open_data_dir(_text("DATA_DIR") or "oktivo-data")
ENCRYPTION_KEYS = _items(
    _text("ENCRYPTION_KEYS")
    or read_or_generate(DATA_DIR / "encryption.keys", lambda: Fernet.generate_key().decode())
)
PUBLIC_URL = _text("PUBLIC_URL").rstrip("/")
REDIS_URL = _text("REDIS_URL")
INTERNAL_SECRET = _text("INTERNAL_SECRET")
ALLOWED_TARGETS = _items(_text("ALLOWED_TARGETS"))
ALERT_EMAIL = _text("ALERT_EMAIL")
LOG_RETENTION = timedelta(days=int(_text("LOG_RETENTION_DAYS") or 30))

# Security

DEBUG = False
SECRET_KEY = _text("SECRET_KEY") or read_or_generate(DATA_DIR / "secret.key", secrets.token_hex)
_public = urlsplit(PUBLIC_URL)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, [_public.hostname])]
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
DATA_UPLOAD_MAX_MEMORY_SIZE = None  # `oktivo.asgi` has refused what is too large by then
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "object-src": [NONE],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    }
}
# A form with a row for each parameter, or a box for each operation, outgrows Django's 1,000.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000

LOGIN_URL = "/login"
PASSWORD_RESET_TIMEOUT = 3600
_validators = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"{_validators}.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": f"{_validators}.UserAttributeSimilarityValidator"},
    {"NAME": f"{_validators}.CommonPasswordValidator"},
    {"NAME": f"{_validators}.NumericPasswordValidator"},
]
AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
# By account and for a while: behind a proxy, locking out an address would lock out everyone.
AXES_LOCKOUT_PARAMETERS = ["username"]
AXES_USERNAME_FORM_FIELD = "username"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=10)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = True
AXES_DISABLE_ACCESS_LOG = True
AXES_LOCKOUT_TEMPLATE = "account/locked.html"
SILENCED_SYSTEM_CHECKS = ["axes.W006"]
SIMPLE_JWT = {
    "ACCESS_TOKEN_LIFETIME": timedelta(hours=1),
    "REFRESH_TOKEN_LIFETIME": timedelta(days=7),
}
REST_FRAMEWORK = {"UNAUTHENTICATED_USER": None}

# Django

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "django_htmx",
    "template_partials",
    "drf_spectacular_sidecar",
    "oktivo.jobs",
    "oktivo.accounts",
    "oktivo.connections",
    "oktivo.web",
    "oktivo.console",
    "logs_app",
    "agents_app",
    "tools_app",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "oktivo.web.middleware.PageMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "oktivo.urls"
APPEND_SLASH = False
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_shipped("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": [
                "django.templatetags.static",
                "template_partials.templatetags.partials",
                "oktivo.web.templatetags.ui",
            ],
        },
    }
]
FORM_RENDERER = "oktivo.web.forms.Renderer"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_shipped("static")]
TIME_ZONE = "UTC"
USE_I18N = False

_database: dict[str, Any] = env.db_url_config(
    _text("DATABASE_URL") or f"sqlite:///{DATA_DIR / 'oktivo.sqlite3'}"
)
if "sqlite" in _database["ENGINE"]:
    _database["OPTIONS"] = {
        # A transaction that starts as a read can't wait for the write lock; it fails at once.
        "transaction_mode": "IMMEDIATE",
        "timeout": 5,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
    }
else:
    _database.setdefault("OPTIONS", {})["pool"] = {"min_size": 2, "max_size": 16, "timeout": 5}
    _database["CONN_HEALTH_CHECKS"] = True
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

globals().update(env.email_url_config(_text("EMAIL_URL") or "consolemail://"))
EMAIL_TIMEOUT = 15
DEFAULT_FROM_EMAIL = f"Oktivo <oktivo@{_public.hostname or 'localhost'}>"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {"django": {"handlers": [], "level": "ERROR"}, "axes": {"level": "ERROR"}},
}
