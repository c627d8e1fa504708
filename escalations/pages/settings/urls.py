from django.urls import path

from escalations.pages.settings import tabs

urlpatterns = [
    path("", tabs.first_tab, name="settings"),
]
