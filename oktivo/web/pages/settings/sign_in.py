"""What an organization requires of a sign-in."""

from django import forms
from django.conf import settings
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import render

from oktivo.accounts.models import User
from oktivo.signin.requirements import set_requirements
from oktivo.signin.second_factors import find_second_factor
from oktivo.web.pages.account.sessions import has_used_sso
from oktivo.web.pages.base import FORM, ActorRequest, page
from oktivo.web.pages.forms import SWITCH, EditForm, errors_onto, posted
from oktivo.web.pages.settings.layout import finish


class RequirementsForm(EditForm):
    second_factor = forms.BooleanField(
        label="Require a second factor",
        required=False,
        help_text="Anyone who has none is signed out, and adds one when they next sign in.",
        widget=SWITCH,
    )
    sso = forms.BooleanField(
        label="Require single sign-on",
        required=False,
        help_text="Everyone else is signed out, and passwords stop working.",
        widget=SWITCH,
    )


@page(methods=FORM, role="admin")
def edit_requirements(request: ActorRequest) -> HttpResponse:
    user = request.user
    assert isinstance(user, User)
    had_sso = user.organization.requires_sso
    stored = {"second_factor": user.organization.requires_second_factor, "sso": had_sso}
    form = RequirementsForm(posted(request), initial=stored)
    if not settings.OIDC_ISSUER and not had_sso:
        form.fields["sso"].disabled = True
        form.fields["sso"].help_text = "Whoever runs this server has to set it up first."
    if form.is_valid():
        changes = {name: form.cleaned_data[name] for name in stored if name in form.edited}
        with errors_onto(form):
            set_requirements(request.actor, **changes, has_used_sso=has_used_sso(request))
            if changes.get("sso") and not had_sso and has_used_sso(request):
                # Every session has ended, but this one came by single sign-on.
                user.session_epoch += 1
                update_session_auth_hash(request, user)
            return finish(request, "sign-in", "Sign-in settings saved")
    context = {
        "form": form,
        "lacks_factor": not find_second_factor(user.id),
        "can_try_sso": settings.OIDC_ISSUER and not has_used_sso(request),
    }
    return render(request, "settings/sign_in.html", context)
