from tests.client.conftest import journal_server

__all__ = ["journal_server"]
