import io
import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "loose_ends.config.settings")

_django = get_wsgi_application()


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    if "HTTP_TRANSFER_ENCODING" in environ and not environ.get("CONTENT_LENGTH"):
        # Django takes a body of no declared length for an empty one, and many HTTP libraries send chunks.
        # One byte past the limit is enough for it to refuse the request as too large.
        body = environ["wsgi.input"].read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)
        environ.update({"CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)})
    if environ.get("PATH_INFO", "").startswith("/api/"):
        # The API reads UTF-8 whatever this says, and Django raises on a charset that is no text encoding.
        environ.pop("CONTENT_TYPE", None)
    return _django(environ, start_response)
