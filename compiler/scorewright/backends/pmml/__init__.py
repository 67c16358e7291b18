"""The PMML back end. specs/pmml.md defines what it writes."""

from scorewright.backends.pmml.export import Form, export_pmml
from scorewright.backends.pmml.versions import Version, dropped_outputs

__all__ = ["Form", "Version", "dropped_outputs", "export_pmml"]
