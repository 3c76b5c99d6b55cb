"""The two-stage analysis beside the joint fit, from a formula, a model or a result."""

from collections.abc import Mapping, Sequence
from typing import Any

from tlsmixed.curves.survival import Survival
from tlsmixed.errors import warn
from tlsmixed.models.model import callers_variables
from tlsmixed.models.tls import two_stage_fit
from tlsmixed.models.tls.tls_model import TLS
from tlsmixed.results.results import Results


def two_stage(
    model: Any,
    data: Any = None,
    by: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    method: str = "profile",
    **options: Any,
) -> two_stage_fit.TwoStage:
    """Estimate CTmax and z in two stages, for comparison with the joint fit and with earlier studies.

    At each temperature, a logistic regression of survival on log10 time gives log10 LT50. Least squares of
    those on temperature gives CTmax and z, with delta-method intervals on t(n - 2). Stage one takes the
    asymptotes to be 0 and 1, so it is biased when they are not. Controls and random effects play no part.

    Parameters
    ----------
    model : str, TLS or Results
        A `tls` formula, a model or its fit.
    data : DataFrame or dict of columns, optional
        With a formula.
    by : str or list of str, optional
        Columns of the model, within each level of which both stages are run. By default, the factors in the
        formulas of CTmax and z.
    alpha : float
    method : {"profile", "wald"}
        How the joint fit's intervals are formed.
    **options
        With a formula, the options of `tls`, such as `tref` and `stress`.

    Returns
    -------
    TwoStage
        With `frame`, `lethal_times`, `left_out` and `joint`.
    """
    context = callers_variables(options.pop("context", None))
    result = two_stage_fit.two_stage(_joint_fit(model, data, options, context), by, alpha, method)
    warn(result.concerns)
    return result


def _joint_fit(model: Any, data: Any, options: Mapping[str, Any], context: Mapping[str, Any]) -> Results:
    if isinstance(model, str | list | tuple):
        if data is None:
            raise ValueError("A formula needs its data: two_stage(formula, data, tref=...).")
        model = TLS.from_formula(model, data, **options, context=context)
    elif data is not None or options:
        raise ValueError("A model or a fit has its own data and options. Pass those only with a formula.")
    unfitted = getattr(model, "model", model)
    if not isinstance(getattr(unfitted, "curve", None), Survival):
        raise ValueError("two_stage needs a tls formula, model or fit of survival against time() and temp().")
    return model.fit() if model is unfitted else model
