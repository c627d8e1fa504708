"""No sealed value can be missed by a change of key or a restore."""

import ast

import pytest
from django.apps import apps

from escalations.models import Connection
from loose_ends.core import sealed_columns
from loose_ends.core.encryption import seal, unseal, using_keys
from tests.support.installation import ROOT

# Modules that call `seal` for something other than a `sealed_` column, and why a change of key is safe.
SEALED_ELSEWHERE = {
    "loose_ends/core/encryption.py": "`in_clear` is given the field.",
    "loose_ends/core/sealed_columns.py": "It is what seals them again.",
    "reviewers/factor_secrets.py": "They are listed in SECOND_FACTORS.",
    "escalations/pages/settings/kept_forms.py": "A form is kept in the cache for an hour.",
    "reviewers/session_secrets.py": "Django saves a session again when it is used under a new key.",
    "escalations/pages/settings/repeats.py": "The key comes from the request.",
}


def sealing_without_a_column(source):
    """The functions that call `seal` and name no `sealed_` field."""
    for function in ast.walk(ast.parse(source)):
        if isinstance(function, ast.FunctionDef):
            nodes = list(ast.walk(function))
            names = [getattr(node, "attr", None) or getattr(node, "arg", None) or "" for node in nodes]
            names += [node.value for node in nodes if isinstance(node, ast.Constant)]
            called = [ast.unparse(node.func).split(".")[-1] for node in nodes if isinstance(node, ast.Call)]
            if "seal" in called and not any(str(name).startswith("sealed_") for name in names):
                yield function.name


def test_whatever_is_sealed_is_stored_in_a_column_that_is_found():
    assert list(sealing_without_a_column("def save(row, url):\n    row.feed = seal(url)")) == ["save"]
    packages = ("loose_ends", "escalations", "transactions", "reviewers")
    paths = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    sources = {path.relative_to(ROOT).as_posix(): path.read_text() for path in paths}
    found = {
        name for name, text in sources.items() if "seal(" in text and any(sealing_without_a_column(text))
    }
    assert found == set(SEALED_ELSEWHERE), "Store it in a TextField whose name starts with sealed_."


def test_every_sealed_field_is_found(db):
    declared = {
        f"{model._meta.db_table}.{field.column}"
        for model in apps.get_models()
        for field in model._meta.concrete_fields
        if "sealed" in field.name
    }
    found = set(sealed_columns.sealed_columns()) - set(sealed_columns.SECOND_FACTORS)
    assert declared and declared == set(map(str, found))


@pytest.fixture
def connections(db, monkeypatch):
    monkeypatch.setattr(sealed_columns, "_BATCH", 2)
    for n, key in enumerate(["old", "old", "new", "lost", "old"]):
        Connection.objects.create(name=str(n), sealed_secret=seal(f"secret {n}", key))
    return Connection.objects.order_by("name")


def test_sealing_again_reads_every_batch_and_keeps_what_it_cannot_open(connections):
    with using_keys("new", "old"):
        assert [sealed_columns.seal_again(), sealed_columns.seal_again()] == [3, 0]
    opened = [unseal(each.sealed_secret, "new") for each in connections]
    assert opened == ["secret 0", "secret 1", "secret 2", None, "secret 4"]
    assert unseal(connections[3].sealed_secret, "lost") == "secret 3"


def test_a_value_that_is_replaced_meanwhile_is_not_put_back(connections):
    def racing(value):
        connections.filter(sealed_secret=value).update(sealed_secret="newer")
        return "older"

    assert sealed_columns.SealedColumn("escalations_connection", "sealed_secret").rewrite(racing) == 0
    assert {each.sealed_secret for each in connections} == {"newer"}
