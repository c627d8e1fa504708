"""The pydantic models that validate request bodies, for the API and the pages alike."""
