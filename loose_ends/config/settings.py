"""Django's settings. docs/configuration.md describes the variables behind them."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
from csp.constants import NONE, SELF

from loose_ends.core import environment, oidc
from loose_ends.core.db.embedded.cluster import Cluster

django_stubs_ext.monkeypatch()

DATA_DIR = environment.data_dir()
BASE_URL = environment.base_url()
BROKER_URL = environment.broker_url()
CALLBACK_ALLOW = environment.callback_allow()
RESULT_TIMEOUT = environment.number("LOOSE_ENDS_RESULT_TIMEOUT", 900)
CONFLICT_SECONDS = environment.number("LOOSE_ENDS_CONFLICT_SECONDS", 300)
RATE_LIMIT = environment.number("LOOSE_ENDS_RATE_LIMIT", 60_000)
RETENTION_DAYS = environment.retention_days()
CHECK_AFTER_RESTORE = environment.number("LOOSE_ENDS_CHECK_AFTER_RESTORE", 3600, least=0)
REDACT_FIELDS = environment.items("LOOSE_ENDS_REDACT_FIELDS")
METRICS_TOKEN = environment.metrics_token()
_keys = environment.secret_keys(DATA_DIR)
SECRET_KEY, SECRET_KEY_FALLBACKS = _keys.current, _keys.others
DEMO = bool(environment.text("_LOOSE_ENDS_DEMO"))  # Set by `loose-ends demo`, for itself and its parts.

INSTALLED_APPS = [
    # Ours come first, so that their commands and templates win.
    "loose_ends.ops",
    "loose_ends.demo",
    "escalations",
    "transactions",
    "reviewers",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django.contrib.postgres",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "allauth.usersessions",
    "guardian",
    "django_htmx",
    "ninja",
]

MIDDLEWARE = [
    "escalations.http.request_logging.observe",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "escalations.http.middleware.user_time_zone",
    "reviewers.session_secrets.SignedSessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "escalations.http.errors.FailureMiddleware",
]

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {"default-src": [SELF], "base-uri": [NONE], "object-src": [NONE], "frame-ancestors": [NONE]}
}

ROOT_URLCONF = "loose_ends.config.urls"
WSGI_APPLICATION = "loose_ends.config.wsgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
DATA_UPLOAD_MAX_MEMORY_SIZE = 2 * 2**20
# A preview posts every editable field of up to 200 steps, which can be far more than Django's 1,000.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 100_000
# A file is never written to disk. One too large for memory is dropped as it arrives.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]

# Sign-in

AUTH_USER_MODEL = "reviewers.Reviewer"
AUTHENTICATION_BACKENDS = [
    "allauth.account.auth_backends.AuthenticationBackend",
    "guardian.backends.ObjectPermissionBackend",
]
ANONYMOUS_USER_NAME = None
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
ACCOUNT_LOGOUT_REDIRECT_URL = LOGIN_URL
ACCOUNT_ADAPTER = "escalations.http.allauth_adapters.AccountAdapter"
ACCOUNT_FORMS = {
    "change_password": "escalations.pages.password_forms.ChangePasswordForm",
    "reset_password_from_key": "escalations.pages.password_forms.ChoosePasswordForm",
}
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_LOGIN_ON_PASSWORD_RESET = True
PASSWORD_RESET_TIMEOUT = 3 * 24 * 3600
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
MFA_ADAPTER = "reviewers.factor_secrets.SealingAdapter"
MFA_TOTP_ISSUER = "Loose Ends"
MFA_TOTP_TOLERANCE = 1
MFA_RECOVERY_CODES_SHOW_ONCE = True
MFA_ALLOW_UNVERIFIED_EMAIL = True  # Nobody chooses their own address here.
MFA_REAUTHENTICATION_REQUIRED = False  # reviewers/recent_sign_in.py has a stricter test.
OIDC = oidc.provider()
SOCIALACCOUNT_ADAPTER = "escalations.http.allauth_adapters.ProviderAdapter"
SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [OIDC.for_allauth()] if OIDC else []}}
# allauth counts tries at signing in here, so every web process must share it. Once the cache is full it drops
# live entries, which at the default size of 300 would let a flood of tries wipe the counts.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "reviewers_cache",
        "OPTIONS": {"MAX_ENTRIES": 50_000},
    }
}
SESSION_SERIALIZER = "reviewers.session_secrets.SealedSerializer"
CSRF_FAILURE_VIEW = "escalations.http.csrf_failure.refused_form"

# The address served

ALLOWED_HOSTS = environment.allowed_hosts(BASE_URL)
CSRF_TRUSTED_ORIGINS = [BASE_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = BASE_URL.startswith("https://")
# An https address means that a proxy ends TLS in front of the web server.
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if SESSION_COOKIE_SECURE else None
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE
SECURE_SSL_HOST = urlsplit(BASE_URL).netloc
# Probes come straight from the private network. A redirected POST is repeated as a GET, whose 200 an agent
# would take for a stored handoff.
SECURE_REDIRECT_EXEMPT = [r"^api/", r"^(healthz|livez|readyz|metrics)$"]
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if SESSION_COOKIE_SECURE else 0
# HSTS for subdomains, and its preloading, would bind other sites. That is for the domain's owner to choose.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
ALLAUTH_TRUSTED_PROXY_COUNT = environment.proxy_count(default=1 if SESSION_COOKIE_SECURE else 0)

# Database

WORKER_THREADS = 32
LARGEST_CLOCK_OFFSET: float = 10  # Seconds from the database's clock. Beyond it, a process does no work.


def _connection(address: dict[str, Any]) -> dict[str, Any]:
    options = {
        "connect_timeout": 3,
        # A host that vanishes without a reset would otherwise hold its callers for hours.
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
        **address["OPTIONS"],
        # The short reconnect_timeout stops the pool backing off for minutes after an outage.
        "pool": {
            "min_size": 1,
            "max_size": WORKER_THREADS + 1,
            "max_idle": 30,
            "timeout": 3,
            "reconnect_timeout": 1,
        },
    }
    return address | {"ENGINE": "loose_ends.core.db", "OPTIONS": options}


_external, _direct = environment.database(), environment.database("LOOSE_ENDS_DIRECT_DATABASE_URL")
EMBEDDED_DATABASE = None if _external else Cluster(DATA_DIR, environment.folder("LOOSE_ENDS_POSTGRES_BIN"))
_address = EMBEDDED_DATABASE.django_settings() if EMBEDDED_DATABASE else _external or {}
DATABASES = {"default": _connection(_address)}
# The same database without the pooler in front of it, for backup, restore and unfreeze.
DIRECT_DATABASE = _connection(_direct) if _external and _direct else None

# Templates and static files: inside the package in a wheel, beside it in a checkout.

_package = Path(__file__).resolve().parent.parent
_assets = _package if (_package / "static").is_dir() else _package.parent

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True

# Mail

_email = environment.email()
EMAIL_ENABLED = bool(_email)
EMAIL_BACKEND = _email.get("EMAIL_BACKEND", "django.core.mail.backends.dummy.EmailBackend")
EMAIL_HOST = _email.get("EMAIL_HOST") or "localhost"
EMAIL_HOST_USER = _email.get("EMAIL_HOST_USER") or ""
EMAIL_HOST_PASSWORD = _email.get("EMAIL_HOST_PASSWORD") or ""
EMAIL_USE_TLS = _email.get("EMAIL_USE_TLS", False)
EMAIL_USE_SSL = _email.get("EMAIL_USE_SSL", False)
EMAIL_PORT = _email.get("EMAIL_PORT") or (465 if EMAIL_USE_SSL else 587 if EMAIL_USE_TLS else 25)
EMAIL_FILE_PATH = _email.get("EMAIL_FILE_PATH")
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = environment.text("LOOSE_ENDS_EMAIL_FROM") or f"loose-ends@{urlsplit(BASE_URL).hostname}"

# Logs

LOGGING_CONFIG = "loose_ends.core.logs.configure"
LOGGING = {
    "redact_fields": REDACT_FIELDS,
    "format": environment.choice("LOOSE_ENDS_LOG_FORMAT", "json", "text"),
    "level": environment.choice("LOOSE_ENDS_LOG_LEVEL", "debug", "info", "warning", "error"),
}
