"""Work on Spark data frames. Needs the `spark` extra, and scorewright on every executor."""

from scorewright.spark.fitting import fit
from scorewright.spark.scoring import score

__all__ = ["fit", "score"]
