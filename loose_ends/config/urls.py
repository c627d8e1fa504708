from django.urls import include, path

from escalations import failures, health
from escalations.api import api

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

handler400 = failures.bad_request
handler403 = failures.forbidden
handler404 = failures.not_found
handler500 = failures.server_error
