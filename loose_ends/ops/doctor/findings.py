from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """A fault that delays work or could lose it. It makes `doctor` exit with status 1."""

    what: str
    fix: str


class Advice(Problem):
    """A setup that works but may be unintended. It does not change the exit status."""


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
