"""Database constraints that several models need."""

from enum import StrEnum
from typing import Any

from django.db import models


def one_of(field: str, values: type[StrEnum], *also: Any) -> models.CheckConstraint:
    allowed = [*(value.value for value in values), *also]
    return models.CheckConstraint(
        condition=models.Q(**{f"{field}__in": allowed}), name=f"%(class)s_{field}_known"
    )
