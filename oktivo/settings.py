"""Settings, from `OKTIVO_*` variables. Every default is safe for production."""

import secrets
import sys
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
from csp.constants import NONE, SELF

from oktivo.config import environment as env
from oktivo.config.datadir import open_data_dir, read_or_generate

# Lets annotations subscript Django's classes, as in `Field[Any, Any]`.
django_stubs_ext.monkeypatch()


def _shipped(folder: str) -> Path:
    """A folder's path: inside the package in a wheel, and beside the package in a checkout."""
    inside = Path(__file__).parent / folder
    return inside if inside.is_dir() else inside.parent.parent / folder


# Oktivo's own

try:
    DATA_DIR = open_data_dir(env.read_text("DATA_DIR") or "oktivo-data")
    _key_file = DATA_DIR / "secret.key"
    SECRET_KEY = env.read_text("SECRET_KEY") or read_or_generate(_key_file, secrets.token_hex)
except OSError as error:
    env.refuse("DATA_DIR", f"must be a folder that this user can read and write: {error}")
SECRET_KEY_SOURCE = "OKTIVO_SECRET_KEY" if env.read_text("SECRET_KEY") else str(_key_file)
if not SECRET_KEY:
    env.refuse("SECRET_KEY", f"isn't set, and {_key_file} is empty")
# When there are none, `encryption` generates a key file in the data directory.
ENCRYPTION_KEYS = env.read_items("ENCRYPTION_KEYS")
PUBLIC_URL = env.read_public_url()
REDIS_URL = env.read_redis_url()
INTERNAL_SECRET = env.read_text("INTERNAL_SECRET")
OIDC_ISSUER, OIDC_CLIENT_ID, OIDC_CLIENT_SECRET = env.read_oidc()
ALLOWED_TARGETS = env.read_items("ALLOWED_TARGETS")
WARM_UP = env.read_choice("WARM_UP", "on", "loopback", "off") or "on"
ALERT_EMAIL = env.read_address("ALERT_EMAIL")
LOG_RETENTION = timedelta(days=env.read_number("LOG_RETENTION_DAYS", 30, most=3650))

# Security

DEBUG = False
_public = urlsplit(PUBLIC_URL)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, [_public.hostname])]
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if _public.scheme == "https" else 0
DATA_UPLOAD_MAX_MEMORY_SIZE = None  # `oktivo.server` has refused what is too large by then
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
PASSWORD_HASHERS = ["oktivo.accounts.hashers.LowPriorityHasher"]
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
SILENCED_SYSTEM_CHECKS = [
    "axes.W006",
    # HSTS for subdomains, and preloading it, are for the domain's owner to decide.
    "security.W005",
    "security.W021",
    # The proxy redirects to https. All that reaches us is http, so our redirect would loop.
    "security.W008",
]
SIMPLE_JWT = {
    "ACCESS_TOKEN_LIFETIME": timedelta(hours=1),
    "REFRESH_TOKEN_LIFETIME": timedelta(days=7),
}
REST_FRAMEWORK = {"UNAUTHENTICATED_USER": None}

# Django

INSTALLED_APPS = [
    # First, so that its commands replace those of django.contrib.auth.
    "oktivo.ops",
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
    "oktivo.signin",
    "oktivo.web",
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
    "oktivo.web.pages.middleware.PageMiddleware",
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
FORM_RENDERER = "oktivo.web.pages.forms.Renderer"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_shipped("static")]
TIME_ZONE = "UTC"
USE_I18N = False

DATABASES = {"default": env.read_database(DATA_DIR / "oktivo.sqlite3")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

globals().update(env.read_email())
EMAIL_TIMEOUT = 15
DEFAULT_FROM_EMAIL = (
    env.read_address("EMAIL_FROM") or f"Oktivo <oktivo@{_public.hostname or 'localhost'}>"
)

_log_format = env.read_choice("LOG_FORMAT", "json", "text")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "safe": {
            "()": "oktivo.config.logformat.Formatter",
            "as_json": _log_format == "json" if _log_format else not sys.stderr.isatty(),
            "secrets": [SECRET_KEY, INTERNAL_SECRET, OIDC_CLIENT_SECRET, *ENCRYPTION_KEYS],
        }
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "safe"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {"django": {"handlers": [], "level": "ERROR"}, "axes": {"level": "ERROR"}},
}
