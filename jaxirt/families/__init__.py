"""Item models, one a file."""

from .base import Family
from .graded import Graded
from .logistic import Logistic
from .nominal import Nominal
from .normal_ogive import NormalOgive
from .one_parameter import OneParameter
from .partial_credit import PartialCredit
from .three_parameter import ThreeParameter
from .two_parameter import TwoParameter

FAMILIES: dict[str, Family] = {
    "1pl": OneParameter(),
    "2pl": TwoParameter(),
    "3pl": ThreeParameter(),
    "normal-ogive": NormalOgive(),
    "nrm": Nominal(),
    "grm": Graded(),
    "gpcm": PartialCredit(),
}

__all__ = ["FAMILIES", "Family", "Logistic"]
