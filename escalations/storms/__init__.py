"""Storms, meaning many open escalations with one cause: grouping, batch progress and provider exports."""
