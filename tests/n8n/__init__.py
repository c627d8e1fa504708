"""The example workflow for n8n. `make n8n` runs `in_n8n.py`, which the ordinary runs do not collect."""
