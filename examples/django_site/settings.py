"""Development settings. Only the `KEYATLAS_` ones and `MAILERS` concern keyatlas."""

import os
from pathlib import Path

BASE_DIRECTORY = Path(__file__).parent

KEYATLAS_URL = os.environ.get("KEYATLAS_URL", "http://127.0.0.1:8501")
KEYATLAS_TOKEN = os.environ["KEYATLAS_TOKEN"]
KEYATLAS_APPLICATION = "django"
KEYATLAS_TIMEOUT_S = float(os.environ.get("KEYATLAS_TIMEOUT_S", "2"))
# The second factor is a code by e-mail, which this backend prints.
MAILERS = {"default": {"BACKEND": "django.core.mail.backends.console.EmailBackend"}}

SECRET_KEY = os.environ["DJANGO_SECRET_KEY"]
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "examples.django_site.urls"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "home"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIRECTORY / "templates"],
        "OPTIONS": {"context_processors": ["django.contrib.auth.context_processors.auth"]},
    }
]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": os.environ.get("DJANGO_DATABASE", BASE_DIRECTORY / "db.sqlite3"),
    }
}
