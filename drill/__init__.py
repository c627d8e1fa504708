"""The fault drill: real processes, broken on purpose, then compared with the shop's ledger."""
