from django.urls import include, path

from escalations.api import api
from escalations.http import errors, health

urlpatterns = [
    path("healthz", health.healthz),
    path("livez", health.livez),
    path("readyz", health.readyz),
    path("metrics", health.metrics),
    path("api/v1/", api.urls),
    path("accounts/", include("escalations.pages.accounts")),
    path("settings/", include("escalations.pages.settings.urls")),
    path("demo/", include("loose_ends.demo.urls")),
    path("", include("escalations.pages.urls")),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler500 = errors.server_error
