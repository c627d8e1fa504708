from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """Work is being held up, or could be lost."""

    what: str
    fix: str


class Advice(Problem):
    """It works, but perhaps not as was meant."""


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
