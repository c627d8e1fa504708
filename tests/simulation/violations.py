"""The ways in which a history can go wrong."""

TWICE = "an effect happened twice"
UNAPPROVED = "something ran that was not approved as it ran"
FALSE_ENDING = "the ledger contradicts an ending"
LOST = "a handoff never reached a person"
LEAKED = "a secret left the agent"
OVERLAP = "other work was let at a name that was held"
BROKEN = "the product raised an error"


class Violation(BaseException):
    """Not an Exception, which the guard would take for the failure of a step."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
