"""What a push agent's refusal says about whether it acted on the instruction.

A status alone proves little: a handler may write, then fail, and pass on its provider's 404 or 409.
"""

import re
from http import HTTPStatus

from escalations.models import Delivery
from escalations.models.choices import Callback, DeliveryState
from loose_ends.core.outbound import Answer

_NOBODY_THERE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT, HTTPStatus.GONE)
# Gateways answer with these when they stop waiting, while the agent may still be working.
_GATEWAY_TIMEOUTS = (HTTPStatus.REQUEST_TIMEOUT, 499)
# n8n's answers when no execution waits at an address, and when a workflow is not active.
_FROM_N8N = re.compile(
    rb'\{"code":40[49],"message":"The (execution \\"\d+(\\")? '
    rb"(has finished already|has finished with error|is running already|does not exist)"
    rb'|requested webhook \\".*\\" is not registered)\."'
)


def has_stopped(answer: Answer) -> bool:
    """Return whether the answer is a refusal, after which the agent does no more with the instruction."""
    return answer.status is not None and 300 <= answer.status < 500 and answer.status not in _GATEWAY_TIMEOUTS


def reached_nobody(delivery: Delivery, answer: Answer) -> bool:
    """Return whether the answer shows that no run was at the address to read the instruction."""
    if answer.status not in _NOBODY_THERE:
        return False
    return answer.status == HTTPStatus.GONE or bool(_FROM_N8N.match(answer.body)) or _is_used_up(delivery)


def _is_used_up(delivery: Delivery) -> bool:
    """Return whether the address was made for one waiting run, which an earlier instruction resumed."""
    escalation = delivery.escalation
    earlier = escalation.deliveries.filter(type=Callback.STARTED, state=DeliveryState.DELIVERED)
    return escalation.callback_url not in ("", escalation.agent.callback_url) and earlier.exists()
