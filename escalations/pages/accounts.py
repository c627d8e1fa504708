"""The few of django-allauth's pages that we serve. There is no sign-up."""

from allauth.account import views
from django.urls import path

from escalations.pages.declaring import page
from escalations.permissions import PUBLIC, VIEWER

urlpatterns = [
    path("login/", page("GET POST", PUBLIC)(views.login), name="account_login"),
    path("logout/", page("GET POST", PUBLIC)(views.logout), name="account_logout"),
    path("inactive/", page("GET", PUBLIC)(views.account_inactive), name="account_inactive"),
    path("password/", page("GET POST", VIEWER)(views.password_change), name="account_change_password"),
]
