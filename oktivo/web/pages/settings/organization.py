"""An organization's customers, signing secret and alerts."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.text import get_text_list

from logs_app.alerts import send_test_alert, show_alert_settings, update_alert_settings
from oktivo.accounts.access import Scope
from oktivo.accounts.actions import create_customer, update_customer
from oktivo.accounts.selectors import get_customer, get_organization, list_customers
from oktivo.connections.signing_secrets import rotate_signing_secret, show_signing_secrets
from oktivo.web.pages.base import FORM, POST, ActorRequest, go, page, paginate, toast
from oktivo.web.pages.choices import customer_choices
from oktivo.web.pages.forms import SWITCH, EditForm, SecretField, errors_onto, posted, with_https
from oktivo.web.pages.settings.layout import FEATURES, finish, show_form


class CustomerForm(EditForm):
    name = forms.CharField(max_length=200)


class AlertsForm(EditForm):
    email = forms.CharField(
        label="Email address", required=False, help_text="Left empty, every org admin is mailed."
    )
    url = SecretField(label="Webhook URL", help_text="Optional. Slack's incoming webhooks work.")


@page(role="admin")
def show_customers(request: ActorRequest) -> HttpResponse:
    customers = paginate(request, list_customers(request.actor).order_by("name", "id"))
    return render(request, "settings/customers.html", {"page": customers, "features": FEATURES})


@page(methods=FORM, role="admin")
def edit_customer(request: ActorRequest, customer_id: str = "") -> HttpResponse:
    actor = request.actor
    stored = get_customer(actor, customer_id) if customer_id else None
    plan = get_organization(actor).features
    form = CustomerForm(posted(request), initial={"name": stored.name if stored else ""})
    for feature, label in FEATURES.items():
        form.fields[feature] = forms.BooleanField(
            label=label,
            required=False,
            initial=feature in (stored.active_features if stored else plan),
            disabled=feature not in plan,
            help_text=""
            if feature in plan
            else "Not in your organization's plan: ask a superadmin.",
            widget=SWITCH,
        )
    if form.is_valid():
        name, features = form.cleaned_data["name"], [f for f in FEATURES if form.cleaned_data[f]]
        with errors_onto(form):
            if stored:
                update_customer(actor, customer_id=stored.id, name=name, features=features)
            else:
                create_customer(actor, name=name, features=features)
            return finish(request, "customers", "Customer saved")
    heading = stored.name if stored else "Add a customer"
    return show_form(request, "customers", heading, form, submit="Save customer")


@page(Scope.ORG_MANAGE, methods=FORM)
def show_signing(request: ActorRequest) -> HttpResponse:
    """The secret is in the page only once it has been asked for, with a POST."""
    actor = request.actor
    customer_id = request.GET.get("customer") or actor.customer_id
    secrets = show_signing_secrets(actor, customer_id)
    context = {
        "secret": secrets[0][0] if request.method == "POST" else "",
        "retires_at": secrets[-1][1],
        "customer": get_customer(actor, customer_id) if customer_id else None,
        "customers": customer_choices(actor),
    }
    return render(request, "settings/signing.html", context)


@page(methods=POST, role="admin")
def rotate_signing(request: ActorRequest) -> HttpResponse:
    rotate_signing_secret(request.actor, request.GET.get("customer") or None)
    toast(request, "Signing secret rotated")
    return go(request, reverse("settings:signing", query=request.GET))


@page(methods=FORM, role="admin")
def edit_alerts(request: ActorRequest) -> HttpResponse:
    stored = show_alert_settings(request.actor)
    form = AlertsForm(posted(request), initial={"email": stored.email})
    if origin := stored.url_origin:
        form.fields["url"] = SecretField(label="Webhook URL", help_text=f"At {origin}", is_set=True)
        form.fields["remove"] = forms.BooleanField(label="Remove the webhook", required=False)
    if form.is_valid():
        sent = form.cleaned_data
        url = "" if sent.get("remove") else with_https(sent["url"]) or None
        with errors_onto(form):
            update_alert_settings(request.actor, changes={"email": sent["email"], "url": url})
            if "test" in request.POST:
                places = get_text_list([*send_test_alert(request.actor)], "and")
                return finish(request, "alerts", f"Alerts saved. A test is on its way to {places}")
            return finish(request, "alerts", "Alerts saved")
    return render(
        request, "settings/alerts.html", {"form": form, "undelivered": stored.undelivered}
    )
