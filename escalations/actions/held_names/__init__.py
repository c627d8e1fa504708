"""Holding the names that writes touch, so that one agent cannot act on what another has left unsettled."""
