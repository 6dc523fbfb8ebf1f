"""Every organization, and the features in its plan."""

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render

from oktivo.accounts.actions import create_organization, set_plan
from oktivo.accounts.selectors import found, list_organizations
from oktivo.core.errors import Invalid
from oktivo.web.pages.base import FORM, POST, ActorRequest, page, paginate, toast
from oktivo.web.pages.forms import Form, errors_onto, posted
from oktivo.web.pages.settings.inline_migration import describe_migration
from oktivo.web.pages.settings.invitations import invite
from oktivo.web.pages.settings.layout import FEATURES, show_form


class OrganizationForm(Form):
    name = forms.CharField(max_length=200)
    email = forms.EmailField(label="Its first admin's email address")
    features = forms.MultipleChoiceField(
        label="Plan",
        required=False,
        choices=list(FEATURES.items()),
        initial=list(FEATURES),
        widget=forms.CheckboxSelectMultiple({"class": "checks"}),
    )


@page(role="superadmin")
def show_organizations(request: ActorRequest) -> HttpResponse:
    q = request.GET.get("q", "").strip()
    matching = list_organizations(request.actor).filter(name__icontains=q).order_by("name", "id")
    context = {"page": paginate(request, matching), "features": FEATURES, "q": q}
    return render(
        request, "settings/organizations.html", context | describe_migration(request.actor)
    )


@page(methods=FORM, role="superadmin")
def add_organization(request: ActorRequest) -> HttpResponse:
    form = OrganizationForm(posted(request))
    if form.is_valid():
        with errors_onto(form):
            made = create_organization(**form.cleaned_data, by=request.actor)
            return invite(request, "organizations", "Organization added", made.admin)
    return show_form(
        request, "organizations", "Add an organization", form, submit="Add organization"
    )


@page(methods=POST, role="superadmin")
def switch_feature(request: ActorRequest, organization_id: str) -> HttpResponse:
    """One feature at a time, so that a stale page can't undo a change to another."""
    feature, is_on = request.POST.get("feature", ""), "on" in request.POST
    if feature not in FEATURES:
        raise Invalid("There is no such feature")
    with transaction.atomic():
        locked = list_organizations(request.actor).select_for_update()
        organization = found(locked, organization_id, "Organization")
        plan = set(organization.features)
        features = plan | {feature} if is_on else plan - {feature}
        set_plan(request.actor, organization_id=organization.id, features=features)
    toast(request, f"{FEATURES[feature]} is {'on' if is_on else 'off'} for {organization.name}")
    return HttpResponse(status=204)
