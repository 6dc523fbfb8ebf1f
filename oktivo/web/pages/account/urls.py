from django.urls import path

from oktivo.web.pages.account import second_factor, sso, views

app_name = "account"
urlpatterns = [
    path("login", views.sign_in, name="sign-in"),
    path("login/code", second_factor.enter_code, name="code"),
    path("login/sso", sso.start, name="sso"),
    path("login/sso/callback", sso.finish, name="sso-callback"),
    path("second-factor", second_factor.manage, name="second-factor"),
    path("logout", views.sign_out, name="sign-out"),
    path("password", views.change_password, name="password"),
    path("password/reset", views.ask_for_reset, name="forgot"),
    path("password/reset/<slug:user_id>/<slug:token>", views.reset_password, name="reset"),
]
