"""Validation of the names that people give to teams and tokens."""

from loose_ends.core.refusals import Invalid


def clean_name(name: str, path: str, longest: int = 80) -> str:
    name = " ".join(name.split())
    if not name or len(name) > longest or not name.isprintable():
        raise Invalid(path, f"Give a name of 1 to {longest} visible characters.")
    return name
