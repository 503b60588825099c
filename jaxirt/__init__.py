"""Item response theory in JAX: maximum likelihood, MCMC, scoring and simulation studies.

Names load on first use, so importing the package is quick and changes no JAX setting.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .checking.classical import item_statistics as item_statistics
    from .checking.comparing import compare as compare
    from .checking.dif import dif as dif
    from .checking.distractors import distractors as distractors
    from .checking.item_fit import item_fit as item_fit
    from .checking.model_fit import model_fit as model_fit
    from .checking.residuals import person_fit as person_fit
    from .checking.residuals import q3 as q3
    from .core.priors import LKJ as LKJ
    from .core.priors import Beta as Beta
    from .core.priors import HalfNormal as HalfNormal
    from .core.priors import LogNormal as LogNormal
    from .core.priors import Normal as Normal
    from .core.priors import PooledNormal as PooledNormal
    from .core.priors import Priors as Priors
    from .data.reading import read as read
    from .data.responses import Responses as Responses
    from .errors import DataError as DataError
    from .errors import Notice as Notice
    from .fitting import fit as fit
    from .importing import from_parameters as from_parameters
    from .loading import load as load
    from .presenting.pictures import plot_groups as plot_groups
    from .presenting.pictures import plot_information as plot_information
    from .presenting.pictures import plot_items as plot_items
    from .presenting.pictures import plot_wright_map as plot_wright_map
    from .presenting.report import report as report
    from .replicating import merge as merge
    from .replicating import replicate as replicate
    from .results.calibration import Calibration as Calibration
    from .results.fit import Fit as Fit
    from .results.posterior import Posterior as Posterior
    from .sampling import sample as sample
    from .scales.linking import link as link
    from .scales.precision import information as information
    from .scales.precision import reliability as reliability
    from .scales.precision import test_information as test_information
    from .scales.rotation import rotate as rotate
    from .scales.sum_scores import sum_scores as sum_scores
    from .simulating import simulate as simulate
    from .studies.random_items import random_items as random_items
    from .studies.study import Study as Study
    from .study_file import read_study as read_study

__version__ = "0.4.0"

_EXPORTS = {
    "checking.classical": "item_statistics",
    "checking.comparing": "compare",
    "checking.dif": "dif",
    "checking.distractors": "distractors",
    "checking.item_fit": "item_fit",
    "checking.model_fit": "model_fit",
    "checking.residuals": "person_fit q3",
    "presenting.pictures": "plot_groups plot_information plot_items plot_wright_map",
    "presenting.report": "report",
    "scales.linking": "link",
    "scales.precision": "information reliability test_information",
    "scales.rotation": "rotate",
    "scales.sum_scores": "sum_scores",
    "core.priors": "LKJ Beta HalfNormal LogNormal Normal PooledNormal Priors",
    "data.reading": "read",
    "data.responses": "Responses",
    "errors": "DataError Notice",
    "fitting": "fit",
    "importing": "from_parameters",
    "loading": "load",
    "replicating": "merge replicate",
    "results.calibration": "Calibration",
    "results.fit": "Fit",
    "results.posterior": "Posterior",
    "sampling": "sample",
    "simulating": "simulate",
    "studies.random_items": "random_items",
    "studies.study": "Study",
    "study_file": "read_study",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxirt' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
