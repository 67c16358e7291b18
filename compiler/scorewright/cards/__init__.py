"""Points, reasons and grades, for any additive program: a trainer's own or one from elsewhere."""

from scorewright.cards.bin_settings import bin_settings
from scorewright.cards.card import Card
from scorewright.cards.characteristics import Characteristic
from scorewright.cards.design import Design, Scale
from scorewright.cards.grades import with_grades

__all__ = ["Card", "Characteristic", "Design", "Scale", "bin_settings", "with_grades"]
