"""The demo's people, queues and agents. Secrets derive from the secret key, so each start can print them."""

from django.contrib.auth.hashers import make_password
from django.utils.crypto import salted_hmac

from reviewers.grants import Role, grant
from reviewers.models import Queue, Reviewer
from reviewers.queues import add_queue, change_queue, find_queue
from reviewers.tokens import digest_of
from transactions.agents import add_agent, agents_called
from transactions.models import Agent, AgentToken

PAYMENTS, REFUNDS = "payments", "refunds"
AGENTS = {"checkout": "checkout-agent", "refund": "refund-agent"}
MANAGER, ADMINISTRATOR = "maya@example.com", "ada@example.com"
PEOPLE = {MANAGER: Role.MANAGER, "ravi@example.com": Role.REVIEWER, "vera@example.com": Role.VIEWER}
_SECOND_APPROVAL_FROM = {"EUR": "500", "USD": "500", "GBP": "450", "CHF": "500", "JPY": "80000"}


def password() -> str:
    digits = _derived("password")
    return f"{digits[:4]}-{digits[4:8]}-{digits[8:12]}"


def token_of(agent: Agent) -> str:
    return AgentToken.PREFIX + _derived(f"token of {agent.original_name}")[:48]


def ensure_people_and_queues() -> tuple[Queue, Queue]:
    """Create what is missing, reset the passwords, and return the payments and refunds queues."""
    # A fixed salt gives the same hash on every start, so a restart signs nobody out.
    hashed = make_password(password(), salt=_derived("salt")[:32])
    people = {
        email: Reviewer.objects.update_or_create(
            email=email, defaults={"password": hashed, "is_active": True}
        )[0]
        for email in (*PEOPLE, ADMINISTRATOR)
    }
    Reviewer.objects.filter(email=ADMINISTRATOR).update(is_superuser=True)
    return (
        find_queue(PAYMENTS) or _add_queue(PAYMENTS, people, {}),
        find_queue(REFUNDS) or _add_queue(REFUNDS, people, _SECOND_APPROVAL_FROM),
    )


def ensure_agent(name: str, queue: Queue, callback_url: str = "") -> Agent:
    agent = next(iter(agents_called(name)), None) or add_agent(name, queue=queue)[0]
    agent.callback_url, agent.retired_at = callback_url, None
    agent.save(update_fields=["sealed_callback_url", "retired_at"])
    AgentToken.objects.update_or_create(
        agent=agent, digest=digest_of(token_of(agent)), defaults={"expires_at": None}
    )
    return agent


def _add_queue(slug: str, people: dict[str, Reviewer], second_approval_from: dict[str, str]) -> Queue:
    queue = add_queue(slug, owner=people[MANAGER])
    for email, role in PEOPLE.items():
        grant(people[email], queue, role)
    return change_queue(slug, {"second_approval_amounts": second_approval_from}, actor=people[MANAGER])


def _derived(purpose: str) -> str:
    return salted_hmac("demo", purpose, algorithm="sha256").hexdigest()
