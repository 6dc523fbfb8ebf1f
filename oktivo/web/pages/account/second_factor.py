"""Entering a code at sign-in, and adding or removing one's own authenticator app."""

import base64
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import wrap

import pyotp
import segno
from django import forms
from django.conf import settings
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.crypto import salted_hmac

from oktivo.accounts.models import User
from oktivo.core.errors import Throttled
from oktivo.signin.second_factors import (
    add_second_factor,
    find_second_factor,
    remove_own_second_factor,
    use_code,
)
from oktivo.web.pages.account.sessions import admit, find_halfway_user, finish_sign_in, has_used_sso
from oktivo.web.pages.base import FORM, ActorRequest, go, page, toast
from oktivo.web.pages.forms import Form, errors_onto, posted

_SEED = "second_factor_seed"


class CodeForm(Form):
    code = forms.CharField(
        max_length=100,
        widget=forms.TextInput(
            {"autocomplete": "one-time-code", "autocapitalize": "off", "spellcheck": "false"}
        ),
    )


@page(methods=FORM, role="anyone")
def enter_code(request: ActorRequest) -> HttpResponse:
    if (user := find_halfway_user(request)) is None:
        if not request.user.is_authenticated:
            toast(request, "That sign-in has expired. Start again", "warning")
        return go(request, settings.LOGIN_URL)
    form = CodeForm(posted(request))
    if not find_second_factor(user.id):
        return _set_up(request, user, form)
    form.fields["code"].widget.attrs["autofocus"] = True
    if form.is_valid():
        with _code_errors(form):
            use_code(user, form.cleaned_data["code"])
            return go(request, finish_sign_in(request, user))
    return render(request, "account/code.html", {"form": form})


@page(methods=FORM)
def manage(request: ActorRequest) -> HttpResponse:
    user, form = request.user, CodeForm(posted(request))
    assert isinstance(user, User)
    if (factor := find_second_factor(user.id)) is None:
        return _set_up(request, user, form)
    # A reload of the page with the recovery codes posts the set-up form again.
    if "remove" not in request.POST:
        form = CodeForm()
    if form.is_valid():
        with _code_errors(form):
            remove_own_second_factor(user, code=form.cleaned_data["code"])
            response = admit(request, user, request.path, by_sso=has_used_sso(request))
            toast(request, "Second factor removed")
            return response
    return render(request, "account/second_factor.html", {"form": form, "factor": factor})


@contextmanager
def _code_errors(form: CodeForm) -> Iterator[None]:
    try:
        with errors_onto(form):
            yield
    except Throttled as refusal:
        form.add_error("code", refusal.message)


def _set_up(request: ActorRequest, user: User, form: CodeForm) -> HttpResponse:
    # Sessions aren't encrypted, so this one keeps only a seed. A reload shows the same secret.
    seed = request.session.setdefault(_SEED, secrets.token_hex())
    secret = base64.b32encode(salted_hmac(_SEED, f"{user.id}:{seed}").digest()).decode()
    if form.is_valid():
        with errors_onto(form):
            codes = add_second_factor(user, secret=secret, code=form.cleaned_data["code"])
            del request.session[_SEED]
            if request.user.is_authenticated:
                update_session_auth_hash(request, user)
                wanted = request.path
            else:
                wanted = finish_sign_in(request, user)
            shown = {"codes": "\n".join(codes), "wanted": wanted}
            return render(request, "account/recovery_codes.html", shown)
    address = pyotp.TOTP(secret).provisioning_uri(user.email, issuer_name="Oktivo")
    picture = segno.make(address).svg_data_uri(scale=4, light="white")
    context = {"form": form, "picture": picture, "key": " ".join(wrap(secret, 4))}
    return render(request, "account/add_second_factor.html", context)
