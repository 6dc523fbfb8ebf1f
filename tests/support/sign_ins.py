"""Signing in as a person does, with a password and a phone."""

import re
import time

import pyotp

from tests.support.browser import Site
from tests.support.tenants import PASSWORD


class Visitor(Site):
    """Keeps passing the CSRF check after a sign-in has given it a new token."""

    def post(self, url, **options):
        token = self.headers["X-CSRFToken"]
        self.cookies.delete("csrftoken")
        self.cookies["csrftoken"] = token
        return super().post(url, **options)

    def sign_in(self, user, password=PASSWORD, path="/login"):
        return self.post(path, data={"email": user.email, "password": password})

    @property
    def is_in(self):
        return self.get("/agents").status_code == 200


class Phone:
    """Adds itself as the second factor of whoever the visitor is."""

    def __init__(self, visitor, path="/second-factor"):
        self.secret = re.search(r"data-key>([^<]+)", visitor.get(path).text)[1].replace(" ", "")
        self.first_code = self.code(0)
        shown = visitor.post(path, data={"code": self.first_code}).text
        self.recovery_codes = re.findall(r"\b(?:[a-z2-7]{4}-){3}[a-z2-7]{4}\b", shown)
        assert len(self.recovery_codes) == 10

    def code(self, steps_ahead=1):
        return pyotp.TOTP(self.secret).at(int(time.time()) + 30 * steps_ahead)
