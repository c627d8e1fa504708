"""The page for a form that Django's CSRF check refused. It names the cause, often a proxy's setting."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.middleware import csrf

from escalations.http.errors import refuse
from loose_ends.core.refusals import Forbidden

_REFERRER_POLICY = (
    "This happens when a proxy or a browser extension sets Referrer-Policy: no-referrer. Whoever runs the "
    "proxy should remove that header, or set it to same-origin."
)


def refused_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return refuse(
        request, Forbidden(f"The form was refused, and nothing was changed. {_cause(request, reason)}")
    )


def _cause(request: HttpRequest, reason: str) -> str:
    origin = request.headers.get("Origin")
    if origin == "null":
        return f"Your browser sent Origin: null instead of this site's address. {_REFERRER_POLICY}"
    if reason == csrf.REASON_BAD_ORIGIN % origin:
        if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            return "It was sent from another site."
        return (
            f"It came from {str(origin)[:200]}, but Loose Ends is set up for {settings.BASE_URL}. Use that "
            "address. If a proxy serves it at yours, an administrator must set LOOSE_ENDS_BASE_URL to match."
        )
    if reason == csrf.REASON_NO_REFERER:
        return f"It arrived with neither an Origin nor a Referer header. {_REFERRER_POLICY}"
    if reason.startswith("Referer checking failed"):
        return (
            f"It arrived with no Origin header, and a Referer other than {settings.BASE_URL}. A proxy must "
            "pass both headers on unchanged."
        )
    if reason == csrf.REASON_NO_CSRF_COOKIE:
        return (
            f"It arrived without its cookie. Open {settings.BASE_URL}, allow cookies for it and try again. "
            "A proxy must pass the Cookie and Set-Cookie headers on, and must not cache pages."
        )
    return "It has expired, perhaps because you signed in again. Go back, reload the page and try again."
