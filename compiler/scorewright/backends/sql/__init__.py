"""The SQL back end. specs/sql.md defines what it writes."""

from scorewright.backends.sql.dialects import Dialect
from scorewright.backends.sql.export import export_sql

__all__ = ["Dialect", "export_sql"]
