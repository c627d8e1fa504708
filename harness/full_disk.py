"""A private PostgreSQL whose disk can be made full, with no mount and no privilege. It needs Linux."""

import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.services import PostgreSQL
from harness.waiting import HarnessError
from loose_ends.core.db.embedded.cluster import Cluster
from scripts.prepare_programs import find_compiler


class FillablePostgreSQL(PostgreSQL):
    def __init__(self, data_dir: Path) -> None:
        super().__init__(data_dir)
        if not (compiler := find_compiler()):
            raise HarnessError("A C compiler is missing. `make gcc` installs one.")
        # Outside the data directory, because PostgreSQL may run as a user who cannot enter that.
        self._programs = tempfile.TemporaryDirectory(prefix="postgresql-", dir="/tmp")
        real, ours = self.cluster.programs(), Path(self._programs.name)
        library, source = ours / "full_disk.so", Path(__file__).with_suffix(".c")
        subprocess.run([compiler, "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        for name in ("initdb", "postgres"):
            program = shlex.quote(str(real / name))
            (ours / name).write_text(f'#!/bin/sh\nLD_PRELOAD={library} exec {program} "$@"\n')
        for path in (ours, *ours.iterdir()):
            path.chmod(0o755)
        self.cluster = Cluster(self.cluster.data_dir, ours)

    @contextmanager
    def disk_full(self) -> Iterator[None]:
        """Let no table, index or temporary file grow. The write-ahead log can, as on a volume of its own."""
        marker = self.cluster.directory / "disk_is_full"
        marker.touch()
        try:
            yield
        finally:
            marker.unlink()
