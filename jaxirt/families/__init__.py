"""Item models, one a file."""

from .base import Family
from .nominal import Nominal
from .two_parameter import TwoParameter

FAMILIES: dict[str, Family] = {"2pl": TwoParameter(), "nrm": Nominal()}

__all__ = ["FAMILIES", "Family"]
