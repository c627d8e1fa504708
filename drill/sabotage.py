"""Runs `loose-ends` with a bug that lets two runners start one decision. The drill must then fail."""

import os

import django

from loose_ends.ops.cli import main


def let_start_succeed_twice() -> None:
    from escalations.actions.remediation import start  # noqa: PLC0415  Django has to be set up first.

    begin = start.begin
    start.begin = lambda work, remediation, runner, has_tried=False: (
        None if remediation.started_at else begin(work, remediation, runner, has_tried=has_tried)
    )


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "loose_ends.config.settings"
    django.setup()
    let_start_succeed_twice()
    main()
