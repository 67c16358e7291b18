"""The PMML back end. specs/pmml.md defines what it writes."""

from scorewright.backends.pmml.export import Form, export, export_pmml, read_provenance
from scorewright.backends.pmml.versions import Version, dropped_outputs

__all__ = ["Form", "Version", "dropped_outputs", "export", "export_pmml", "read_provenance"]
