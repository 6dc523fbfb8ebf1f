from django.urls import path

from oktivo.web.pages.settings import (
    configuration,
    connections,
    inline_migration,
    keys,
    new_customer,
    organization,
    superadmin,
    users,
)

app_name = "settings"
urlpatterns = [
    path("integrations", connections.show_connections, name="connections"),
    path("integrations/new", connections.edit_connection, name="connection"),
    path("integrations/<connection_id>", connections.edit_connection, name="connection"),
    path("integrations/<connection_id>/delete", connections.remove, name="delete-connection"),
    path("integrations/<connection_id>/restore", connections.undo, name="restore-connection"),
    path("settings", organization.show_customers, name="customers"),
    path("settings/customers/new", organization.edit_customer, name="customer"),
    path("settings/customers/from-agent", new_customer.add_customer, name="new-customer"),
    path("settings/customers/<customer_id>", organization.edit_customer, name="customer"),
    path("settings/users", users.show_users, name="users"),
    path("settings/users/new", users.add_user, name="add-user"),
    path("settings/users/<user_id>", users.edit_user, name="user"),
    path("settings/users/<user_id>/remove", users.remove_user, name="remove-user"),
    path("settings/users/<user_id>/reset-link", users.make_reset_link, name="reset-link"),
    path("settings/keys", keys.show_keys, name="keys"),
    path("settings/keys/new", keys.add_key, name="add-key"),
    path("settings/keys/<key_id>/revoke", keys.revoke, name="revoke-key"),
    path("settings/signing", organization.show_signing, name="signing"),
    path("settings/signing/rotate", organization.rotate_signing, name="rotate-signing"),
    path("settings/alerts", organization.edit_alerts, name="alerts"),
    path("settings/configuration", configuration.show_configuration, name="configuration"),
    path("settings/configuration/export", configuration.download, name="export"),
    path("superadmin", superadmin.show_organizations, name="organizations"),
    path("superadmin/migration", inline_migration.show_migration, name="migration"),
    path("superadmin/organizations/new", superadmin.add_organization, name="add-organization"),
    path("superadmin/organizations/<organization_id>/plan", superadmin.switch_feature, name="plan"),
]
