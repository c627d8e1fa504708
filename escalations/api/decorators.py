"""The `route` decorator, which declares an API view's permission, body and OpenAPI entry.

django-ninja routes, authenticates and documents. Bodies are read here, because its own reader would round
numbers, keep the last of a repeated field, and give one message for every kind of bad JSON.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from itertools import chain
from typing import Any, TypeVar

from csp.constants import SELF, UNSAFE_INLINE
from csp.decorators import csp_update
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.datastructures import MultiValueDict
from django.utils.decorators import method_decorator
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.parser import Parser
from pydantic import TypeAdapter

from escalations.api.authentication import Bearer
from escalations.http.permissions import Permission
from escalations.http.responses import PROBLEM, Problem, answer, problem
from loose_ends.core.refusals import Invalid, Refusal, TooLarge, Unauthorized
from loose_ends_client import exact_json
from transactions.schemas.parsing import Request, read
from transactions.schemas.values import clean_text

View = TypeVar("View", bound=Callable[..., Any])

_REFERENCE = "#/components/schemas/{model}"
_DESCRIPTION = """\
Agents hand over transactions that they cannot safely finish; people decide; agents carry the decision out.

Send `Authorization: Bearer TOKEN`. Errors are `application/problem+json` with a `code` and a `detail`.
What you may not see is 404, exactly as if it did not exist. Lists are newest first.
"""


class API(NinjaAPI):
    documented: set[type] = {Problem}
    # Response types by operation id. Passed to ninja, each would be built into a model at every start.
    answers: dict[str, Any] = {}

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        schema = super().get_openapi_schema(**options)
        adapters: list[Any] = [(each.__name__, "validation", TypeAdapter(each)) for each in self.documented]
        adapters += [(name, "validation", TypeAdapter(each)) for name, each in self.answers.items()]
        references, definitions = TypeAdapter.json_schemas(adapters, ref_template=_REFERENCE)
        schema["components"]["schemas"].update(definitions["$defs"])
        for operation in chain.from_iterable(map(dict.values, schema["paths"].values())):
            if reference := references.get((operation["operationId"], "validation")):
                for response in operation["responses"].values():
                    response.setdefault("content", {"application/json": {"schema": reference}})
        return schema


class QueryReader(Parser):
    """Ignores empty query parameters, and refuses repeated ones, of which ninja would keep the last."""

    def parse_querydict(
        self, data: MultiValueDict[str, str], list_fields: list[str], request: HttpRequest
    ) -> dict[str, Any]:
        given = {name: list(dict.fromkeys(filter(None, values))) for name, values in data.lists()}
        for name, values in given.items():
            if len(values) > 1 and name != "state":
                raise Invalid(clean_text(name), "Give this parameter once.")
        return {name: ",".join(values) for name, values in given.items() if values}


class Reference(Swagger):
    """The API reference page. Swagger UI needs inline styles and icons, and shows nothing from agents."""

    @method_decorator(csp_update({"style-src": [SELF, UNSAFE_INLINE], "img-src": [SELF, "data:"]}))
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        return super().render_page(request, api, **kwargs)


api = API(
    title="Loose Ends",
    version=version("loose-ends"),
    description=_DESCRIPTION,
    urls_namespace="api",
    parser=QueryReader(),
    docs=Reference(settings={"validatorUrl": None}),
)


def route(
    method: str,
    path: str,
    permission: Permission,
    *,
    statuses: tuple[int, ...] = (200,),
    streams: str = "",
    conflict: type | None = None,
) -> Callable[[View], View]:
    """Register a view that takes `actor`, then `body` if it has one, then path and query parameters.

    The view returns the response's content, or (status, content) if there are several `statuses`. A view
    that `streams` a media type returns an HTTP response. `conflict` describes a 409 that has more fields.
    """

    def register(view: View) -> View:
        signature = inspect.signature(view)
        schema = signature.parameters["body"].annotation if "body" in signature.parameters else None

        @wraps(view)
        def handle(request: HttpRequest, **parameters: Any) -> HttpResponseBase:
            posted, warnings = _body_within_limit(request), []
            if schema:
                parameters["body"] = body = _read_body(posted, schema)
                warnings = body.warnings
            result = view(actor=request.auth, **parameters)  # type: ignore[attr-defined]
            if isinstance(result, HttpResponseBase):
                return result
            status, content = result if len(statuses) > 1 else (statuses[0], result)
            if warnings:
                content["warnings"] = list(dict.fromkeys([*content.get("warnings", ()), *warnings]))
            return answer(content, status)

        own = [p for name, p in signature.parameters.items() if name not in ("actor", "body")]
        first = inspect.Parameter("request", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        handle.__signature__ = signature.replace(parameters=[first, *own])  # type: ignore[attr-defined]
        if not streams:
            returned = signature.return_annotation
            api.answers[view.__name__] = returned.__args__[1] if len(statuses) > 1 else returned
        summary, _, description = (inspect.getdoc(view) or "").partition("\n\n")
        api.api_operation(
            [method],
            path,
            auth=Bearer(permission),
            response=dict.fromkeys(statuses),
            operation_id=view.__name__,
            summary=summary,
            description=f"{description}\n\n**Caller:** {_callers(permission)}.".strip(),
            tags=[path.split("/")[1]],
            openapi_extra=_document(schema, streams, conflict),
        )(handle)
        return view

    return register


def _needs_body(schema: type[Request]) -> bool:
    return any(field.is_required() for field in schema.model_fields.values())


def _body_within_limit(request: HttpRequest) -> bytes:
    try:
        return request.body
    except RequestDataTooBig:
        raise TooLarge from None


def _read_body(posted: bytes, schema: type[Request]) -> Request:
    try:
        data = exact_json.loads(posted) if posted or _needs_body(schema) else {}
    except exact_json.InvalidJSON as error:
        raise Refusal(error.code, clean_text(str(error))) from None
    return read(schema, data)


def _callers(permission: Permission) -> str:
    if permission.administrator:
        return "an administrator"
    people = [f"a {permission.role} of the queue"] if permission.role else []
    return " or ".join(["the agent"] * permission.agents + people)


def _document(schema: type[Request] | None, streams: str, conflict: type | None) -> dict[str, Any]:
    def content(media_type: str, model: type) -> dict[str, Any]:
        return {media_type: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}}

    document: dict[str, Any] = {
        "responses": {"4XX": {"description": "Refused", "content": content(PROBLEM, Problem)}}
    }
    if conflict:
        api.documented.add(conflict)
        document["responses"][409] = {"description": "Conflict", "content": content(PROBLEM, conflict)}
    if streams:
        document["responses"][200] = {"content": {streams: {"schema": {"type": "string"}}}}
    if schema:
        api.documented.add(schema)
        document["requestBody"] = {
            "required": _needs_body(schema),
            "content": content("application/json", schema),
        }
    return document


@api.exception_handler(Refusal)
def _refused(request: HttpRequest, error: Refusal) -> HttpResponse:
    return problem(error)


@api.exception_handler(AuthenticationError)
def _unknown_token(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    detail = "Send a valid token as `Authorization: Bearer TOKEN`. add-agent and add-reviewer print them."
    return problem(Unauthorized("unauthorized", detail))


@api.exception_handler(ValidationError)
def _bad_parameter(request: HttpRequest, error: ValidationError) -> HttpResponse:
    first, *more = ((str(each["loc"][-1]), f"{each['msg']}.") for each in error.errors)
    return problem(Invalid(*first, more=more))
