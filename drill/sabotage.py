"""Runs `loose-ends` with a bug that lets two runners start one decision. The drill must then fail."""

import os
from typing import Any

import django

from loose_ends.ops.cli import main


def let_start_succeed_twice() -> None:
    from escalations.actions.remediation import start  # noqa: PLC0415  Django has to be set up first.

    begin = start.begin

    def begin_unless_started(work: Any, remediation: Any, runner: str, *, has_tried: bool = False) -> Any:
        return None if remediation.started_at else begin(work, remediation, runner, has_tried=has_tried)

    start.begin = begin_unless_started


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "loose_ends.config.settings"
    django.setup()
    let_start_succeed_twice()
    main()
