from django.contrib.auth.views import LogoutView
from django.urls import path
from django.views.generic import TemplateView

from . import views

urlpatterns = [
    path("", TemplateView.as_view(template_name="home.html"), name="home"),
    path("login/", views.KeyatlasLoginView.as_view(), name="login"),
    path("login/code/", views.verify_code, name="code"),
    path("login/consent/", views.ask_consent, name="consent"),
    path("logout/", LogoutView.as_view(), name="logout"),
]
