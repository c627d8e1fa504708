"""The product's command line, with one more task for tests to watch: it creates a file."""

from pathlib import Path

from celery import shared_task

from loose_ends.ops.cli import main


@shared_task(name="probe.touch")
def touch(path):
    Path(path).touch()
    raise ValueError("redis://me:hunter2@broker")


if __name__ == "__main__":
    main()
