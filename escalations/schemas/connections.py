"""The request bodies for connections."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, model_validator

from escalations.models.connection import DEFAULT_MAX_PAGES, DEFAULT_PER_SECOND, DEFAULT_WATCH_DAYS
from loose_ends_client.lookups import InvalidLookup, parse_lookup, parse_url
from loose_ends_client.lookups.kinds import parse_kind
from transactions.schemas.parsing import FieldError, Request
from transactions.schemas.values import FirstErrorOnly, Id, NotAFlag

MOST_LOOKUPS = 50


class ConnectionSettings(Request):
    """All of a connection's settings. Only the secret is kept when it is left out."""

    model_config = ConfigDict(extra="forbid")

    kind: str = Field(description="`stripe`, `woocommerce`, `wordpress` or `http`.")
    url: str = Field("", max_length=500, description="Stripe's has a default.")
    secret: str = Field(
        "", max_length=4000, repr=False, description="Leave it out to keep it, unless the address changes."
    )
    queues: Annotated[list[Id], Field(min_length=1, max_length=1000), FirstErrorOnly]
    lookups: Annotated[list[dict[str, Any]], Field(max_length=MOST_LOOKUPS), FirstErrorOnly] = []
    per_second: Annotated[float, Field(ge=0.1, le=100), NotAFlag] = DEFAULT_PER_SECOND
    max_pages: Annotated[int, Field(ge=1, le=500), NotAFlag] = DEFAULT_MAX_PAGES
    watch_days: Annotated[int, Field(ge=0, le=30), NotAFlag] = DEFAULT_WATCH_DAYS

    @model_validator(mode="after")
    def _usable(self) -> Self:
        place: list[str | int] = []
        steps, unnamed_paths = set[str](), set[str]()
        try:
            parse_url(parse_kind(self.kind), self.url)
            for index, definition in enumerate(self.lookups):
                place = ["lookups", index]
                if (step := parse_lookup(self.kind, definition).step) in steps:
                    raise InvalidLookup("step", "Another lookup is for this step. A step can have one.")
                steps.add(step)
                # Records are told apart by this name and their id: booking 17 is not invoice 17.
                if "record" not in definition:
                    unnamed_paths.add(definition["path"])
                if len(unnamed_paths) > 1:
                    raise InvalidLookup(
                        "record",
                        "Another lookup reads another path. Name what this one finds, such as booking.",
                    )
        except InvalidLookup as error:
            raise FieldError([*place, *filter(None, [error.path])], error.problem) from None
        return self


class TrialRequest(Request):
    step: Id = Field(description="The `step` of the lookup to try.")
    escalation: Id | None = Field(None, description="Default: recent ones, until one has a record.")
