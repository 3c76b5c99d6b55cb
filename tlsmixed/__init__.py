"""Formula-driven mixed models for thermal load sensitivity, in the statsmodels style."""

from tlsmixed import datasets, priors
from tlsmixed.data.pedigree import Pedigree, pedigree
from tlsmixed.data.phylogeny import Phylogeny, phylo_covariance, phylogeny
from tlsmixed.errors import (
    BoundaryWarning,
    DataError,
    DataWarning,
    DesignWarning,
    DiagnosticWarning,
    FormulaError,
    IdentificationWarning,
    MisfitWarning,
    StorageError,
)
from tlsmixed.models.averaging import Average, average
from tlsmixed.models.glmm import GLMM
from tlsmixed.models.model import Model
from tlsmixed.models.nlmm import NLMM
from tlsmixed.models.nlmm_results import NLMMEstimates, NLMMPosterior, NLMMResults
from tlsmixed.models.tls.cohorts import cohort_times
from tlsmixed.models.tls.injury.injury_result import Injury
from tlsmixed.models.tls.injury.repair import Repair
from tlsmixed.models.tls.simulate_assay import simulate_tls
from tlsmixed.models.tls.tls_model import TLS
from tlsmixed.models.tls.tls_results import TLSEstimates, TLSPosterior, TLSResults
from tlsmixed.models.tls.two_stage import TwoStage, two_stage
from tlsmixed.models.tpc.tpc_model import TPC
from tlsmixed.models.tpc.tpc_results import TPCEstimates, TPCPosterior, TPCResults
from tlsmixed.models.tpc.trace_performance import TracePerformance
from tlsmixed.models.traits.simulate_traits import simulate_traits
from tlsmixed.models.traits.trait_results import TraitEstimates, TraitPosterior, TraitResults
from tlsmixed.results.averaged_prediction import AveragedPrediction
from tlsmixed.results.comparison import compare, side_by_side
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.influence import Influence
from tlsmixed.results.inspection import Inspection
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.posterior_prediction import PosteriorPrediction
from tlsmixed.results.prediction_intervals import Prediction
from tlsmixed.results.resampling import Bootstrap
from tlsmixed.results.results import Results
from tlsmixed.storage import load
from tlsmixed.studies.coverage import coverage
from tlsmixed.studies.coverage_result import Coverage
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
    "Average",
    "AveragedPrediction",
    "Bootstrap",
    "BoundaryWarning",
    "Coverage",
    "DataError",
    "DataWarning",
    "DesignWarning",
    "DiagnosticWarning",
    "Estimates",
    "FormulaError",
    "IdentificationWarning",
    "Influence",
    "Injury",
    "Inspection",
    "MisfitWarning",
    "Model",
    "NLMMEstimates",
    "NLMMPosterior",
    "NLMMResults",
    "Pedigree",
    "Phylogeny",
    "Posterior",
    "PosteriorPrediction",
    "Prediction",
    "Repair",
    "Results",
    "StorageError",
    "TLSEstimates",
    "TLSPosterior",
    "TLSResults",
    "TPCEstimates",
    "TPCPosterior",
    "TPCResults",
    "TracePerformance",
    "TraitEstimates",
    "TraitPosterior",
    "TraitResults",
    "TwoStage",
    "average",
    "cohort_times",
    "compare",
    "coverage",
    "datasets",
    "fit_many",
    "glmm",
    "load",
    "nlmm",
    "pedigree",
    "phylo_covariance",
    "phylogeny",
    "priors",
    "side_by_side",
    "simulate_tls",
    "simulate_traits",
    "tls",
    "tpc",
    "two_stage",
]
