from django.conf import settings
from django.urls import path

from loose_ends.demo.outage_pages import payments_export, start_outage
from loose_ends.demo.pages import shop

_pages = [
    path("", shop, name="demo_shop"),
    path("outage", start_outage, name="demo_outage"),
    path("payments.csv", payments_export, name="demo_export"),
]
urlpatterns = _pages if settings.DEMO else []
