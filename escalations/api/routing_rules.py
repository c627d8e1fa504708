"""The routes under /routing."""

from typing_extensions import TypedDict

from escalations.actions.settings import routing
from escalations.api.decorators import route
from escalations.http.permissions import ADMINISTRATOR
from escalations.schemas.routing import Routing
from reviewers.models import Reviewer


class RoutingForm(TypedDict):
    rules: list[routing.RuleForm]


@route("GET", "/routing", ADMINISTRATOR)
def read_routing(actor: Reviewer) -> RoutingForm:
    """Read the routing rules"""
    return {"rules": routing.read_rules(actor=actor)}


@route("PUT", "/routing", ADMINISTRATOR)
def replace_routing(actor: Reviewer, body: Routing) -> RoutingForm:
    """Replace the routing rules

    The first rule that matches a handoff wins, then the agent's queue, then `triage`.
    """
    return {"rules": routing.replace_rules(body, actor=actor)}
