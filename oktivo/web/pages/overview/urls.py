from django.urls import path

from oktivo.web.pages.overview import views

app_name = "overview"
urlpatterns = [path("", views.show_overview, name="home")]
