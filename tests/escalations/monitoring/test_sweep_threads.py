import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

from escalations import tasks
from tests.support.installation import PATIENCE


def test_slow_sweeps_take_only_two_of_a_workers_threads(monkeypatch):
    release, swept = threading.Event(), []
    monkeypatch.setattr(tasks, "run_sweep", lambda: swept.append(release.wait(PATIENCE)))
    monkeypatch.setattr(tasks, "analyse_outgrown_tables", lambda: None)
    with ThreadPoolExecutor(10) as worker:
        sweeps = [worker.submit(tasks.sweep) for _ in range(10)]
        assert len(list(islice(as_completed(sweeps, PATIENCE), 8))) == 8
        release.set()
    assert swept == [True, True]
    tasks.sweep()
    assert len(swept) == 3
