"""The TypeScript client's own tests, which are in client-js/test, and its generated types."""

import pytest

from scripts import generate_typescript
from tests.support.node import run_node


def test_the_types_are_those_of_the_openapi_document():
    is_current = generate_typescript.generate() == generate_typescript.TYPES.read_text()
    assert is_current, "The API has changed. Run `make types-js`, and commit client-js/src/openapi.ts."


def test_errors_and_findings_are_read_as_the_shared_table_says():
    assert "# fail 0" in run_node("--test", "--test-reporter=tap", "test/reading.test.ts")


def test_mistakes_are_refused_before_any_request():
    assert "# fail 0" in run_node("--test", "--test-reporter=tap", "test/mistakes.test.ts")


@pytest.mark.full
def test_transactions_and_decisions_on_the_real_server(environment):
    files = ["test/guard.test.ts", "test/decisions.test.ts"]
    options = ["--test", "--test-reporter=tap", "--test-concurrency=2", "--test-timeout=240000"]
    assert "# fail 0" in run_node(*options, *files, environment=environment, patience=300)
