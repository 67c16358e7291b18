"""The SQL back end. specs/sql.md defines what it writes."""

from scorewright.backends.sql.dialects import Dialect
from scorewright.backends.sql.export import export, export_sql, read_provenance

__all__ = ["Dialect", "export", "export_sql", "read_provenance"]
