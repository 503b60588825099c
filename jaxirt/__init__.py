"""Item response theory in JAX: maximum likelihood, MCMC, scoring and simulation studies.

Names load on first use, so importing the package is quick and changes no JAX setting.
"""

lazy from .checking.classical import item_statistics as item_statistics
lazy from .checking.comparing import compare as compare
lazy from .checking.dif import dif as dif
lazy from .checking.distractors import distractors as distractors
lazy from .checking.item_fit import item_fit as item_fit
lazy from .checking.model_fit import model_fit as model_fit
lazy from .checking.residuals import person_fit as person_fit
lazy from .checking.residuals import q3 as q3
lazy from .core.priors import LKJ as LKJ
lazy from .core.priors import Beta as Beta
lazy from .core.priors import HalfNormal as HalfNormal
lazy from .core.priors import LogNormal as LogNormal
lazy from .core.priors import Normal as Normal
lazy from .core.priors import PooledNormal as PooledNormal
lazy from .core.priors import Priors as Priors
lazy from .data.reading import read as read
lazy from .data.responses import Responses as Responses
lazy from .errors import DataError as DataError
lazy from .errors import Notice as Notice
lazy from .fitting import fit as fit
lazy from .importing import from_parameters as from_parameters
lazy from .loading import load as load
lazy from .presenting.pictures import plot_groups as plot_groups
lazy from .presenting.pictures import plot_information as plot_information
lazy from .presenting.pictures import plot_items as plot_items
lazy from .presenting.pictures import plot_wright_map as plot_wright_map
lazy from .presenting.report import report as report
lazy from .replicating import merge as merge
lazy from .replicating import replicate as replicate
lazy from .results.calibration import Calibration as Calibration
lazy from .results.fit import Fit as Fit
lazy from .results.posterior import Posterior as Posterior
lazy from .sampling import sample as sample
lazy from .scales.linking import link as link
lazy from .scales.precision import information as information
lazy from .scales.precision import reliability as reliability
lazy from .scales.precision import test_information as test_information
lazy from .scales.rotation import rotate as rotate
lazy from .scales.sum_scores import sum_scores as sum_scores
lazy from .simulating import simulate as simulate
lazy from .studies.random_items import random_items as random_items
lazy from .studies.study import Study as Study
lazy from .study_file import read_study as read_study

__version__ = "0.4.0"
__all__ = [name for name in dir() if not name.startswith("_")]
