"""The routes under /agent, which a client uses to check its journal against the server."""

from uuid import UUID

from typing_extensions import TypedDict

from escalations.api.decorators import route
from escalations.http.permissions import AGENT
from escalations.models import Escalation
from escalations.models.choices import State
from loose_ends.core.refusals import Invalid
from loose_ends_client.identity import fingerprint
from transactions.models import Agent

_MOST_IDS = 100


class AgentForm(TypedDict):
    """`id` and `original_name` survive renaming, token rotation, moves and restores.

    `token_fingerprints` includes expired tokens.
    """

    id: str
    name: str
    original_name: str
    is_only_agent: bool
    token_fingerprints: list[str]


class EscalationStates(TypedDict):
    states: dict[str, State]


@route("GET", "/agent", AGENT)
def read_agent(actor: Agent) -> AgentForm:
    """Read who the token belongs to"""
    return {
        "id": actor.public_id,
        "name": actor.name,
        "original_name": actor.original_name,
        "is_only_agent": not Agent.objects.exclude(pk=actor.pk).exists(),
        "token_fingerprints": [
            fingerprint(digest) for digest in actor.tokens.values_list("digest", flat=True)
        ],
    }


@route("GET", "/agent/escalations", AGENT)
def read_states(actor: Agent, ids: str = "") -> EscalationStates:
    """Read the states of many escalations

    `ids` takes up to 100, separated by commas. An escalation missing from the answer was lost in a restore:
    hand it over again.
    """
    try:
        asked = [UUID(each.strip()) for each in ids.split(",") if each.strip()]
    except ValueError:
        raise Invalid("ids", "Give escalations' ids, with commas between.") from None
    if len(asked) > _MOST_IDS:
        raise Invalid("ids", f"The limit is {_MOST_IDS} ids in one request.")
    rows = Escalation.objects.filter(agent=actor, pk__in=asked).values_list("pk", "state")
    return {"states": {str(pk): State(state) for pk, state in rows}}
