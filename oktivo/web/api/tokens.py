from django.contrib.auth import authenticate
from django.http import HttpRequest
from pydantic import Field
from rest_framework.request import Request
from rest_framework.response import Response

from oktivo.accounts.authentication import issue_tokens, refresh_tokens
from oktivo.accounts.models import User
from oktivo.core.api_model import ApiModel, Name, ReplyModel
from oktivo.core.errors import Throttled, Unauthenticated
from oktivo.signin.requirements import check_token_request
from oktivo.web.api.base import ApiView, operation


class SignIn(ApiModel):
    email: Name
    password: str = Field(min_length=1, max_length=1000, repr=False)
    code: str | None = Field(
        default=None,
        max_length=100,
        repr=False,
        description="For a user with a second factor: a code from the app, or a recovery code",
    )


class Refresh(ApiModel):
    refresh: str = Field(min_length=1, repr=False)


class Tokens(ReplyModel):
    access: str
    refresh: str


class TokenView(ApiView):
    @operation("Sign in", caller="anyone", body=SignIn, reply=Tokens)
    def post(self, request: Request) -> Response:
        sent = SignIn.parse(self.fields)
        # The throttle stores a failed request's form data, and this body holds a password.
        bare = HttpRequest()
        bare.META = request.META
        user = authenticate(bare, username=sent.email.lower(), password=sent.password)
        if getattr(bare, "axes_locked_out", False):
            raise Throttled("Too many failed sign-ins. Try again in ten minutes")
        if not isinstance(user, User):
            raise Unauthenticated("The email address or the password is wrong")
        check_token_request(user, sent.code or "")
        return self.reply(Tokens.parse(issue_tokens(user)))


class RefreshView(ApiView):
    @operation("Get a new access token", caller="anyone", body=Refresh, reply=Tokens)
    def post(self, request: Request) -> Response:
        return self.reply(Tokens.parse(refresh_tokens(Refresh.parse(self.fields).refresh)))
