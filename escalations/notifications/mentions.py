"""Find @mentions in notes. A person with no grant on the queue is treated as if they did not exist."""

import re
from collections import defaultdict

from reviewers.grants import Role, people_with
from reviewers.models import Queue

# An @ inside a word or a URL, as in a customer's email address, mentions nobody.
_MENTION = re.compile(r"(?<![\w@/.+-])@([\w.+'-]{1,64}(?:@[\w.-]{1,255})?)")


def mentionable(queue: Queue) -> list[str]:
    return list(people_with(queue, Role.VIEWER).order_by("email").values_list("email", flat=True))


def mentioned(text: str, queue: Queue) -> list[str]:
    """Return the emails that `text` mentions, either in full or by a local part that only one person has."""
    names = dict.fromkeys(name.lower().rstrip(".'-").removesuffix("'s") for name in _MENTION.findall(text))
    people = defaultdict(list)
    for email in mentionable(queue) if names else ():
        people[email].append(email)
        people[email.rpartition("@")[0]].append(email)
    return list(dict.fromkeys(people[name][0] for name in names if len(people[name]) == 1))
