from django.urls import include, path

from escalations import failures
from escalations.api import api
from escalations.health import healthz

urlpatterns = [
    path("healthz", healthz),
    path("api/v1/", api.urls),
    path("accounts/", include("escalations.pages.accounts")),
    path("settings/", include("escalations.pages.settings.urls")),
    path("demo/", include("escalations.demo.urls")),
    path("", include("escalations.pages.urls")),
]

handler400 = failures.bad_request
handler403 = failures.forbidden
handler404 = failures.not_found
handler500 = failures.server_error
