from loose_ends.core.db.base import DatabaseWrapper as DatabaseWrapper
