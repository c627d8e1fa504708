from allauth.account import views as accounts
from django.urls import path

from escalations import failures
from escalations.api import api
from escalations.health import healthz

urlpatterns = [
    path("healthz", healthz),
    path("api/v1/", api.urls),
    path("accounts/login/", accounts.login, name="account_login"),
    path("escalations/<uuid:escalation_id>", healthz, name="escalation"),
]

handler400 = failures.bad_request
handler403 = failures.forbidden
handler404 = failures.not_found
handler500 = failures.server_error
