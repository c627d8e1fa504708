"""How large the searches, storms and matrices are. `make test-all` asks for the full sizes."""

import os


def size(*, small, full):
    return full if os.environ.get("LOOSE_ENDS_TEST_ALL") else small
