"""A queue of its own for a browser test."""

from tests.e2e.api.callers import Person, add_agent, unique
from tests.e2e.browser.person import Operator
from tests.support.world import attempt, check, handoff, step


class Desk:
    """A queue in which every approve needs two, with its manager, a reviewer and an agent."""

    def __init__(self, site):
        self.site, self.queue = site, unique("payouts")
        self.manager = Person(site, site.add("reviewer", f"{unique('manager')}@example.com"))
        site.add("queue", self.queue, "--owner", self.manager.printed["email"])
        email = f"{unique('reviewer')}@example.com"
        self.reviewer = Person(site, site.add("reviewer", email, "--grant", f"{self.queue}:reviewer"))
        self.agent = add_agent(site, "--queue", self.queue)
        self.manager.call("PATCH", f"/queues/{self.queue}", {"second_approval": {"kinds": ["approve"]}})

    def hand_over(self, *actions, **fields):
        charge = step("charge", attempt(), check("present"))
        return self.agent.hand_over(handoff(charge, paused_actions=list(actions), **fields))

    def sign_in(self, browser, person):
        operator = Operator(browser, self.site.url, person.printed["email"], person.printed["password"])
        operator.stay_after_deciding()
        return operator
