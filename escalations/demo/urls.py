from django.conf import settings
from django.urls import path

from escalations.demo.pages import shop

urlpatterns = [path("", shop, name="demo_shop")] if settings.DEMO else []
