"""An organization's users and their roles."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from oktivo.accounts.actions import create_user, update_user
from oktivo.accounts.models import Role
from oktivo.accounts.selectors import found, list_users
from oktivo.console.pages.presenting import customer_choices, finish, show_form
from oktivo.web.forms import Form, described, errors_onto, posted
from oktivo.web.pages import FORM, ActorRequest, page, paginate

_ROLES = {
    Role.ADMIN: "Manages everything, for every customer",
    Role.EDITOR: "Changes one customer's agents and tools",
    Role.VIEWER: "Sees one customer's agents, tools and logs",
}


class UserForm(Form):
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
        widget=forms.CheckboxInput({"class": "switch", "role": "switch"}),
    )

    field_order = ["email", "role", "customer"]

    def __init__(self, request: ActorRequest, **kwargs: Any) -> None:
        super().__init__(posted(request), **kwargs)
        self.fields["customer"] = forms.ChoiceField(
            choices=customer_choices(request.actor),
            required=False,
            help_text="For an editor or a viewer.",
        )
        self.order_fields(self.field_order)


@page(role="admin")
def show_users(request: ActorRequest) -> HttpResponse:
    users = list_users(request.actor).select_related("customer").order_by("email")
    return render(request, "console/users.html", {"page": paginate(request, users)})


@page(methods=FORM, role="admin")
def add_user(request: ActorRequest) -> HttpResponse:
    form = UserForm(request)
    del form.fields["is_active"]
    if form.is_valid():
        sent = form.cleaned_data
        with errors_onto(form):
            user, password = create_user(
                request.actor, email=sent["email"], role=sent["role"], customer_id=sent["customer"]
            )
            name = f"Password for {user.email}"
            return show_form(request, "users", "User added", secret=password, secret_name=name)
    return show_form(request, "users", "Add a user", form, submit="Add user")


@page(methods=FORM, role="admin")
def edit_user(request: ActorRequest, user_id: str) -> HttpResponse:
    user = found(list_users(request.actor), user_id, "User")
    stored = {"role": user.role, "customer": user.customer_id, "is_active": user.is_active}
    form = UserForm(request, initial=stored)
    del form.fields["email"]
    if form.is_valid():
        sent = form.cleaned_data
        with errors_onto(form):
            update_user(
                request.actor,
                user_id=user.id,
                role=sent["role"],
                customer_id=sent["customer"],
                is_active=sent["is_active"],
            )
            return finish(request, "users", "User saved")
    return show_form(request, "users", user.email, form, submit="Save user")
