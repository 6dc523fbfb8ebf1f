"""Signing in and out, and passwords. No answer tells whether an address has an account."""

from axes.utils import reset as unlock
from django import forms
from django.conf import settings
from django.contrib.auth import authenticate, logout, update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.tokens import default_token_generator
from django.core.cache import cache
from django.http import HttpResponse
from django.shortcuts import render

from oktivo.accounts.actions import save_password
from oktivo.accounts.models import User
from oktivo.accounts.selectors import find_active_user
from oktivo.core.errors import Forbidden, NotFound
from oktivo.jobs.actions import enqueue
from oktivo.signin.requirements import check_password_allowed
from oktivo.web.one_time_links import can_mail_links
from oktivo.web.pages.account.sessions import admit, wanted_page
from oktivo.web.pages.base import FORM, POST, ActorRequest, go, page, site_url, toast
from oktivo.web.pages.forms import Form, posted

_SECONDS_BETWEEN_MAILS = 60


class EmailForm(Form):
    email = forms.EmailField(
        max_length=200, widget=forms.EmailInput({"autocomplete": "username", "autofocus": True})
    )

    def clean_email(self) -> str:
        return str(self.cleaned_data["email"]).lower()


class SignInForm(EmailForm):
    password = forms.CharField(
        strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"})
    )


@page(methods=FORM, role="anyone")
def sign_in(request: ActorRequest) -> HttpResponse:
    form = SignInForm(posted(request))
    if form.is_valid():
        sent = form.cleaned_data
        user = authenticate(request, username=sent["email"], password=sent["password"])
        if isinstance(user, User):
            try:
                check_password_allowed(user)
                return admit(request, user, wanted_page(request), by_sso=False)
            except Forbidden as refusal:
                form.add_error(None, refusal.message)
        else:
            form.add_error(None, "The email address or the password is wrong")
    if request.user.is_authenticated and not form.errors:
        return go(request, wanted_page(request))
    return render(request, "account/sign_in.html", {"form": form, "has_sso": settings.OIDC_ISSUER})


@page(methods=POST)
def sign_out(request: ActorRequest) -> HttpResponse:
    logout(request)
    return go(request, settings.LOGIN_URL)


@page(methods=FORM)
def change_password(request: ActorRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    form = PasswordChangeForm(request.user, posted(request))
    if _took_password(form):
        update_session_auth_hash(request, request.user)
        toast(request, "Password changed. Your other sessions and tokens have ended")
        return go(request, request.path)
    return render(request, "account/password.html", {"form": form})


@page(methods=FORM, role="anyone")
def ask_for_reset(request: ActorRequest) -> HttpResponse:
    if not can_mail_links():
        return render(request, "account/ask_admin.html")
    form = EmailForm(posted(request))
    if not form.is_valid():
        return render(request, "account/forgot.html", {"form": form})
    email = form.cleaned_data["email"]
    if cache.add(f"reset:{email}", True, _SECONDS_BETWEEN_MAILS):
        enqueue("password.reset", {"email": email, "site": site_url(request)})
    return render(request, "account/reset_sent.html")


@page(methods=FORM, role="anyone")
def reset_password(request: ActorRequest, user_id: str, token: str) -> HttpResponse:
    user = find_active_user(id=user_id)
    if not (user and default_token_generator.check_token(user, token)):
        raise NotFound("This link has expired or has been used. Ask for a new one")
    form = SetPasswordForm(user, posted(request))
    if not user.organization.requires_sso and _took_password(form):
        unlock(username=user.email)
        toast(request, "Password saved. Sign in with it")
        return go(request, settings.LOGIN_URL)
    context = {"form": form, "member": user, "has_sso": settings.OIDC_ISSUER}
    return render(request, "account/reset.html", context)


def _took_password(form: "SetPasswordForm[User]") -> bool:
    form.fields["new_password1"].help_text = "At least 12 characters, and not a common password."
    form.fields["new_password2"].label = "New password again"
    form.fields["new_password2"].help_text = ""
    if is_valid := form.is_valid():
        save_password(form.save(commit=False))
    return is_valid
