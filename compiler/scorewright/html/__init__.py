"""A model's tables as HTML, for the report and for notebooks."""

from scorewright.html.tables import TEMPLATES, tables_html, tables_within

__all__ = ["TEMPLATES", "tables_html", "tables_within"]
