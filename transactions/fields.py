"""Model fields that store JSON and decimals without changing or rounding them."""

from decimal import Decimal
from typing import Any

from django.db import models

from loose_ends_client import exact_json


class ExactJSONField(models.Field[Any, Any]):
    """JSON kept as text. jsonb would reorder fields, rewrite numbers and refuse some strings."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        # Django inserts many rows as one array per column only if it knows every column's type.
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else exact_json.dumps(value)

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else exact_json.loads_stored(value)

    def value_to_string(self, obj: models.Model) -> str:
        return exact_json.dumps(self.value_from_object(obj))

    def to_python(self, value: Any) -> Any:
        return exact_json.loads(value) if isinstance(value, str) else value


class ExactDecimalField(models.Field[Decimal | None, Decimal | None]):
    """A numeric with no fixed scale, so that no currency is ever rounded."""

    empty_strings_allowed = False

    def db_type(self, connection: Any) -> str:
        return "numeric"
