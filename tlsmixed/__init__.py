"""Formula-driven mixed models for thermal load sensitivity, in the statsmodels style."""

from tlsmixed import datasets, priors
from tlsmixed.data.phylogeny import phylo_covariance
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
from tlsmixed.models.glmm import GLMM
from tlsmixed.models.nlmm import NLMM
from tlsmixed.models.tls.cohorts import cohort_times
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.models.tls.simulate_assay import simulate_tls
from tlsmixed.models.tls.tls_model import TLS
from tlsmixed.models.tls.two_stage import two_stage
from tlsmixed.models.tpc.tpc_model import TPC
from tlsmixed.models.traits.simulate_traits import simulate_traits
from tlsmixed.results.comparison import compare
from tlsmixed.results.results import Results
from tlsmixed.results.side_by_side import side_by_side
from tlsmixed.storage import load
from tlsmixed.studies.coverage import coverage
from tlsmixed.studies.fit_many import fit_many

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
