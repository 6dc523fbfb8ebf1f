from django.urls import path

from oktivo.web.pages.account import views

app_name = "account"
urlpatterns = [
    path("login", views.sign_in, name="sign-in"),
    path("logout", views.sign_out, name="sign-out"),
    path("password", views.change_password, name="password"),
    path("password/reset", views.ask_for_reset, name="forgot"),
    path("password/reset/<slug:user_id>/<slug:token>", views.reset_password, name="reset"),
]
