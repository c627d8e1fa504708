"""python -m drill: exits with 0 if every promise held, 1 if one did not, and 2 if it could not be run."""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from drill.run import Drill, Options
from harness.waiting import HarnessError
from loose_ends.core.errors import SetupError


def read_options() -> tuple[Options, Path | None]:
    parser = argparse.ArgumentParser(
        "python -m drill",
        description="Break a real installation while it works, then compare its records with the ledger.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--transactions", type=int, default=2000, help="how many orders the agents get")
    parser.add_argument("--rounds", type=int, default=8, help="how often each fault strikes")
    parser.add_argument("--longest-outage", type=float, default=20, metavar="SECONDS", help="of one fault")
    parser.add_argument("--seed", type=int, default=1, help="chooses the orders and the faults")
    parser.add_argument("--sabotage", action="store_true", help="let start succeed twice, to see it fail")
    parser.add_argument(
        "--keep-in", type=Path, metavar="FOLDER", help="for the logs and data, which then stay"
    )
    arguments = vars(parser.parse_args())
    keep_in, options = arguments.pop("keep_in"), Options(**arguments)
    if keep_in and (keep_in / "shop.db").exists():
        parser.error(f"{keep_in} holds an earlier run")
    if sys.platform != "linux":
        parser.error("the drill needs Linux, to fill PostgreSQL's disk")
    if options.transactions < 1 or options.rounds < 0 or not 0 <= options.longest_outage <= 120:
        parser.error("give at least 1 transaction, 0 or more rounds, and an outage of 0 to 120 seconds")
    return options, keep_in


def _finish_early(drill: Drill) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print("\nFinishing the orders in hand. Ctrl-C again stops at once.", file=sys.stderr)
    drill.cut_short()


def main() -> int:
    options, keep_in = read_options()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    folder = Path(keep_in or tempfile.mkdtemp(prefix="drill-")).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        drill = Drill(options, folder)
        signal.signal(signal.SIGINT, lambda *_: _finish_early(drill))
        report = drill.run()
    except (HarnessError, SetupError, KeyboardInterrupt) as error:
        print(
            f"The drill stopped. {error}".strip(),
            f"Its logs and data are in {folder}",
            sep="\n",
            file=sys.stderr,
        )
        return 2
    print(f"\n{report}")
    if report.passed and not keep_in:
        shutil.rmtree(folder)
    else:
        print(f"Its logs and data are in {folder}")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
