"""The examples' command line."""

import argparse
import threading
from wsgiref.simple_server import make_server


def main(loose_ends, start, alongside=None):
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="start a run")
    run.add_argument("id")
    run.add_argument("prompt", help='such as "charge 1042 124000" or "refund 7 9000, refund 8 500"')
    commands.add_parser("poll", help="carry out decisions, with no public address")
    commands.add_parser("receive", help="carry out decisions on callbacks").add_argument("port", type=int)
    given = parser.parse_args()
    if given.command == "run":
        print(start(given.id, given.prompt))
        return
    if alongside:
        threading.Thread(target=alongside, daemon=True).start()
    if given.command == "poll":
        loose_ends.poll_forever()
    else:
        loose_ends.recover()
        make_server("127.0.0.1", given.port, loose_ends.receiver().wsgi).serve_forever()
