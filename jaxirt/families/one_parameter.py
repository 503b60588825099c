"""The one-parameter logistic model: the Rasch (1960) model, with the spread of ability carried by one common slope.

logit P(correct) = slope . theta + intercept
"""

from dataclasses import dataclass

from .two_parameter import TwoParameter


@dataclass(frozen=True)
class OneParameter(TwoParameter):
    title = "1PL"
    shares_slopes = True
