"""Formula-driven mixed models for thermal load sensitivity, in the statsmodels style."""

from tlsmixed import datasets
from tlsmixed.errors import (
    BoundaryWarning,
    DataError,
    DataWarning,
    DesignWarning,
    DiagnosticWarning,
    FormulaError,
    IdentificationWarning,
)
from tlsmixed.models.glmm import GLMM
from tlsmixed.models.tls import TLS
from tlsmixed.results.results import Results
from tlsmixed.thermal.simulate import simulate_tls

tls = TLS.from_formula
glmm = GLMM.from_formula

__all__ = [
    "GLMM",
    "TLS",
    "BoundaryWarning",
    "DataError",
    "DataWarning",
    "DesignWarning",
    "DiagnosticWarning",
    "FormulaError",
    "IdentificationWarning",
    "Results",
    "datasets",
    "glmm",
    "simulate_tls",
    "tls",
]
