"""The only way out to the network."""

from escalations.outbound.addresses import refusal
from escalations.outbound.exchange import Answer, post

__all__ = ["Answer", "post", "refusal"]
