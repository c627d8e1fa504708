from typing import Any

from django.conf import settings

from loose_ends.demo.processes import DemoChildCommand
from loose_ends.demo.shop.ledger import Ledger
from loose_ends.demo.shop.service import Service


class Command(DemoChildCommand):
    help = "Run the demo's shop. `demo` starts it."

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        Service(Ledger(settings.DATA_DIR), port).serve_forever()
