"""How much each row tells of its effects, which the iterative solver needs to know in advance."""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.engine.joint_density import Joint


@np.errstate(all="ignore")
def weigh_rows(joint: Joint, start: Floats) -> None:
    """If a shard's solver is iterative, choose it again for the rows' curvature at the modes of `start`.

    A few large counts tie their levels together far more tightly than the design alone would show.
    """
    problem, layout = joint.problem, joint.structure
    if layout.noise is None:
        return
    fixed, values = (
        joint.predictors(start[: problem.n_fixed]),
        problem.covariance.values(start[problem.n_fixed :]),
    )
    if search := joint.find_modes(fixed, values, np.zeros((1, layout.n_latent))):
        layout.weigh(np.abs(search.rows[problem.pair_rows[joint.random, joint.random]]).sum(axis=0))
