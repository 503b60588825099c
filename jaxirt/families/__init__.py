"""Item models, one a file."""

from .base import Family
from .logistic import Logistic
from .nominal import Nominal
from .normal_ogive import NormalOgive
from .two_parameter import TwoParameter

FAMILIES: dict[str, Family] = {"2pl": TwoParameter(), "normal-ogive": NormalOgive(), "nrm": Nominal()}

__all__ = ["FAMILIES", "Family", "Logistic"]
