"""The routes under /agent: what a client needs to keep its journal true."""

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
    """`id` outlasts tokens, moves and restores. `token_fingerprints` includes the tokens that have ended."""

    id: str
    name: str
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
        "is_only_agent": not Agent.objects.exclude(pk=actor.pk).exists(),
        "token_fingerprints": [
            fingerprint(digest) for digest in actor.tokens.values_list("digest", flat=True)
        ],
    }


@route("GET", "/agent/escalations", AGENT)
def read_states(actor: Agent, ids: str = "") -> EscalationStates:
    """Read the states of many escalations

    `ids` has up to 100, with commas between. One that the answer leaves out was lost in a restore: hand it
    over again.
    """
    try:
        asked = [UUID(each.strip()) for each in ids.split(",") if each.strip()]
    except ValueError:
        raise Invalid("ids", "Give escalations' ids, with commas between.") from None
    if len(asked) > _MOST_IDS:
        raise Invalid("ids", f"The limit is {_MOST_IDS} ids in one request.")
    rows = Escalation.objects.filter(agent=actor, pk__in=asked).values_list("pk", "state")
    return {"states": {str(pk): State(state) for pk, state in rows}}
