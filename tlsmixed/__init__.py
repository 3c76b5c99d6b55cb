"""Formula-driven mixed models for thermal load sensitivity, in the statsmodels style."""

from tlsmixed import datasets, priors
from tlsmixed.errors import (
    BoundaryWarning,
    DataError,
    DataWarning,
    DesignWarning,
    DiagnosticWarning,
    FormulaError,
    IdentificationWarning,
    StorageError,
)
from tlsmixed.formula.phylogeny import phylo_covariance
from tlsmixed.models.glmm import GLMM
from tlsmixed.models.nlmm import NLMM
from tlsmixed.models.tls import TLS
from tlsmixed.models.tpc import TPC
from tlsmixed.posterior.comparison import side_by_side
from tlsmixed.results.comparison import compare
from tlsmixed.results.results import Results
from tlsmixed.storage import load
from tlsmixed.studies.coverage import coverage
from tlsmixed.studies.many import fit_many
from tlsmixed.studies.traits import simulate_traits
from tlsmixed.studies.two_stage import two_stage
from tlsmixed.thermal.cohorts import cohort_times
from tlsmixed.thermal.repair import Repair
from tlsmixed.thermal.simulate import simulate_tls

tls = TLS.from_formula
tpc = TPC.from_formula
glmm = GLMM.from_formula
nlmm = NLMM.from_formula

__all__ = [
    "GLMM",
    "NLMM",
    "TLS",
    "TPC",
    "BoundaryWarning",
    "DataError",
    "DataWarning",
    "DesignWarning",
    "DiagnosticWarning",
    "FormulaError",
    "IdentificationWarning",
    "Repair",
    "Results",
    "StorageError",
    "cohort_times",
    "compare",
    "coverage",
    "datasets",
    "fit_many",
    "glmm",
    "load",
    "nlmm",
    "phylo_covariance",
    "priors",
    "side_by_side",
    "simulate_tls",
    "simulate_traits",
    "tls",
    "tpc",
    "two_stage",
]
