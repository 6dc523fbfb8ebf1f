"""An organization's users and their roles."""

from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from oktivo.accounts.access import Actor
from oktivo.accounts.actions import create_user, issue_reset_token
from oktivo.accounts.models import ApiKey, Role, User
from oktivo.accounts.selectors import found, list_keys, list_users
from oktivo.signin.second_factors import reset_second_factor
from oktivo.web.one_time_links import reset_link
from oktivo.web.pages.base import FORM, POST, ActorRequest, page, paginate, site_url, toast
from oktivo.web.pages.choices import customer_choices
from oktivo.web.pages.forms import SWITCH, EditForm, described, errors_onto, posted
from oktivo.web.pages.settings.invitations import invite
from oktivo.web.pages.settings.layout import finish, show_form
from tools_app.actions.members import change_access

_ROLES = {
    Role.ADMIN: "Manages everything, for every customer",
    Role.EDITOR: "Changes one customer's agents and tools",
    Role.VIEWER: "Sees one customer's agents, tools and logs",
}


class UserForm(EditForm):
    error_fields = {"customerUID": "customer"}

    email = forms.EmailField(label="Email address")
    role = forms.ChoiceField(
        choices=[(role.value, described(role.label, text)) for role, text in _ROLES.items()],
        initial=Role.EDITOR,
        widget=forms.RadioSelect({"class": "radio-cards"}),
    )
    is_active = forms.BooleanField(
        label="Can sign in",
        required=False,
        widget=SWITCH,
    )

    field_order = ["email", "role", "customer"]

    def __init__(self, request: ActorRequest, **kwargs: Any) -> None:
        super().__init__(posted(request), **kwargs)
        customers = customer_choices(request.actor)
        self.fields["customer"] = forms.ChoiceField(
            choices=[("", "Choose a customer"), *customers] if customers[1:] else customers,
            required=False,
            help_text="For an editor or a viewer.",
        )
        self.order_fields(self.field_order)


@page(role="admin")
def show_users(request: ActorRequest) -> HttpResponse:
    users = list_users(request.actor).select_related("customer", "second_factor").order_by("email")
    return render(request, "settings/users.html", {"page": paginate(request, users)})


@page(methods=FORM, role="admin")
def add_user(request: ActorRequest) -> HttpResponse:
    form = UserForm(request)
    del form.fields["is_active"]
    if form.is_valid():
        sent = form.cleaned_data
        with errors_onto(form):
            user = create_user(
                request.actor, email=sent["email"], role=sent["role"], customer_id=sent["customer"]
            )
            return invite(request, "users", "User invited", user)
    return show_form(request, "users", "Invite a user", form, submit="Invite user")


@page(methods=FORM, role="admin")
def edit_user(request: ActorRequest, user_id: str) -> HttpResponse:
    actor = request.actor
    user = found(list_users(actor), user_id, "User")
    stored = {"role": user.role, "customer": user.customer_id, "is_active": user.is_active}
    form = UserForm(request, initial=stored)
    del form.fields["email"]
    if keys := _list_keys_of(actor, user):
        form.fields["revoke"] = forms.MultipleChoiceField(
            label="Revoke keys that they made",
            required=False,
            choices=[(key.id, described(key.name, _describe_key(key))) for key in keys],
            help_text="A key keeps working after its maker has left or moved. "
            "Whatever uses one that you tick stops at once.",
            widget=forms.CheckboxSelectMultiple({"class": "checks"}),
        )
    if form.is_valid():
        sent = form.cleaned_data
        with errors_onto(form):
            has_lost = change_access(
                actor,
                user_id=user.id,
                role=sent["role"],
                customer_id=sent["customer"],
                is_active=sent["is_active"] if "is_active" in form.edited else None,
                revoked_key_ids=sent.get("revoke", ()),
            )
            if has_lost:
                _warn_of_keys(request, user)
            return finish(request, "users", "User saved")
    back = {"back": reverse("settings:users"), "parent": "Users"}
    context = {"heading": user.email, "member": user, "forms": [form], "submit": "Save user"}
    return render(request, "settings/user.html", context | back)


@page(methods=POST, role="admin")
def remove_user(request: ActorRequest, user_id: str) -> HttpResponse:
    """The row stays, since the audit trail names them and they may come back."""
    user = found(list_users(request.actor), user_id, "User")
    change_access(
        request.actor,
        user_id=user.id,
        role=user.role,
        customer_id=user.customer_id,
        is_active=False,
        revoked_key_ids=request.POST.getlist("revoke"),
    )
    _warn_of_keys(request, user)
    return finish(request, "users", f"{user.email} was removed, and is signed out")


@page(methods=POST, role="admin")
def make_reset_link(request: ActorRequest, user_id: str) -> HttpResponse:
    user = found(list_users(request.actor), user_id, "User")
    link = reset_link(site_url(request), user.id, issue_reset_token(request.actor, user_id=user.id))
    if user.is_invited:
        user.refresh_from_db()
        return invite(request, "users", "User invited again", user)
    name = f"Reset link for {user.email}"
    return show_form(request, "users", "Reset link made", secret=link, secret_name=name)


@page(methods=POST, role="admin")
def reset_factor(request: ActorRequest, user_id: str) -> HttpResponse:
    reset_second_factor(request.actor, user_id=user_id)
    return finish(request, "users", "Second factor reset. They have been signed out")


def _warn_of_keys(request: ActorRequest, user: User) -> None:
    if left := _list_keys_of(request.actor, user):
        names = ", ".join(key.name for key in left)
        toast(request, f"Keys that {user.email} made still work: {names}", "warning")


def _list_keys_of(actor: Actor, user: User) -> QuerySet[ApiKey]:
    keys = list_keys(actor).filter(created_by=user, revoked_at=None)
    return keys.select_related("customer").order_by("id")


def _describe_key(key: ApiKey) -> str:
    reach = key.customer.name if key.customer else "the whole organization"
    return f"Ends in {key.hint}. For {'an agent of ' if key.agent_id else ''}{reach}"
