"""Which queue a new escalation goes to."""

from reviewers.models import TRIAGE, Queue
from transactions.models import Agent, Transaction


def choose_queue(transaction: Transaction, agent: Agent) -> Queue:
    """A transaction's escalations share a queue: they share its evidence, and one remediation at a time."""
    queues = Queue.objects.select_related("owner")
    # A transaction that has had no arrival cannot have had an escalation.
    if transaction.arrivals and (shared := queues.filter(escalations__transaction=transaction).first()):
        return shared
    return queues.get(pk=agent.queue_id) if agent.queue_id else queues.get(slug=TRIAGE)
