"""The check of whether static and moving rows agree."""

from collections.abc import Iterator

from tlsmixed.checks.examination import Examination, Finding
from tlsmixed.checks.fixed_terms import lacking_terms
from tlsmixed.formula.exposure_axes import moving_rows
from tlsmixed.models.tls.assayed_range import exposed_rows
from tlsmixed.models.tls.lethal_time import death_time_curve

_SEEN = "Static rows and rows that move disagree, as when animals harden or recover during an assay"


def moving_rows_differ(examination: Examination) -> Iterator[Finding]:
    """The score test of a critical temperature of their own for the rows on ramps and traces."""
    design, expansion = examination.likelihood.design, examination.expansion
    if not (design.moves and expansion):
        return iter(())
    moving, critical = moving_rows(design.covariates), death_time_curve(examination.likelihood).critical
    exposed = moving[exposed_rows(design)]
    if exposed.all() or not exposed.any() or not examination.is_free(critical):
        return iter(())
    # A term cannot read the regime, since a static row has none.
    term = "moves" if design.regimes else f"I({design.covariate_names['ramp']} > 0)"
    seen = _SEEN + ". Mark the rows that move in a column `moves`" * bool(design.regimes)
    column = moving[expansion.firsts] - moving.mean()
    return lacking_terms(examination, "moving_rows", [(critical, term, column)], lambda _: seen)
