"""The fault drill: breaks a running installation, then compares its records with a shop's ledger."""
