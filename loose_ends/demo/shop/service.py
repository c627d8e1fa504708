"""The shop's HTTP API, on a loopback port."""

from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from decimal import Decimal
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, PositiveInt
from pydantic_core import to_json

from loose_ends.demo.shop.gateway import list_charges
from loose_ends.demo.shop.ledger import Entry, Job, Ledger
from loose_ends.demo.shop.systems import Shop, ShopError

_LISTS = {f"{kind}s": kind for kind in ("reservation", "release", "charge", "refund", "email")}


class _Body(BaseModel):
    quantity: PositiveInt = 1
    amount: Decimal | None = None
    subject: str = ""
    text: str = ""
    status: str = ""


class Service(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, ledger: Ledger, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.shop = Shop(ledger)


class _Handler(BaseHTTPRequestHandler):
    server: Service

    def do_GET(self) -> None:
        try:
            body = _Body.model_validate_json(
                self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}"
            )
            status, answer = HTTPStatus.OK, _route(self.server.shop, self.command, self.path, body)
        except ShopError as error:
            status, answer = error.status, {"error": str(error)}
        except (ValueError, OverflowError) as error:
            status, answer = HTTPStatus.BAD_REQUEST, {"error": str(error)}
        content = to_json(answer)
        # The agent may have timed out and disconnected, as some faults intend.
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because the ledger records every write."""


def _route(shop: Shop, method: str, path: str, body: _Body) -> Any:
    address = urlsplit(path)
    match method, *address.path.strip("/").split("/"):
        case "GET", "gateway", "charges":
            return list_charges(shop.ledger, dict(parse_qsl(address.query)).get("starting_after", ""))
        case "POST", "jobs", "take":
            return [_show_job(shop, job) for job in shop.ledger.take_jobs()]
        case "POST", "orders", number, "jobs", kind:
            shop.ledger.finish_job(shop.account(int(number)), kind, body.status)
            return {"status": body.status}
        case "POST", "orders", number, "power":
            return {"cut": shop.loses_power(int(number))}
        case "GET", "orders", number:
            return shop.account(int(number)).order
        case "GET", "orders", number, name if name in _LISTS:
            return [_show(entry) for entry in shop.read(int(number), _LISTS[name])]
        case "POST", "orders", number, "reservations":
            return _show(shop.reserve(int(number), body.quantity))
        case "POST", "orders", number, "releases":
            return _show(shop.release(int(number)))
        case "POST", "orders", number, "charges":
            return _show(shop.charge(int(number), body.amount or Decimal(0)))
        case "POST", "orders", number, "refunds":
            return _show(shop.refund(int(number), body.amount))
        case "POST", "orders", number, "emails":
            return _show(shop.send_email(int(number), body.subject, body.text))
    raise ShopError(HTTPStatus.NOT_FOUND, f"The shop has no {method} {path}.")


def _show(entry: Entry) -> dict[str, Any]:
    shown = {"id": entry.id, "order": entry.number, "at": datetime.fromtimestamp(entry.at, UTC)}
    match entry.kind:
        case "charge" | "refund":
            return shown | {"amount": entry.amount, "paid_with": entry.detail}
        case "email":
            subject, _, text = entry.detail.partition("\n")
            return shown | {"subject": subject, "text": text}
    return shown | {"quantity": int(entry.amount), "sku": entry.detail}


def _show_job(shop: Shop, job: Job) -> dict[str, Any]:
    order = shop.account(job.number).order
    consent_ends = datetime.fromtimestamp((job.taken_at or 0) + order.consent_seconds, UTC)
    return {"kind": job.kind, "order": {"number": job.number, **asdict(order), "consent_ends": consent_ends}}
