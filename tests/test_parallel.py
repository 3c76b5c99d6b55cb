import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

import tlsmixed as tm
from tlsmixed.parallel import replicate


def draw(number, rng):
    return number, rng.random()


def test_a_seed_gives_one_answer_for_any_workers_and_any_count():
    alone = replicate(draw, 50, 3, 1, "")
    with parallel_config("threading"):
        assert replicate(draw, 37, 3, 3, "") == alone[:37]
    assert len({value for _, value in alone + replicate(draw, 50, 4, 1, "")}) == 100


def test_a_seed_sequence_is_not_used_up():
    seed = np.random.SeedSequence(1)
    assert replicate(draw, 3, seed, 1, "") == replicate(draw, 3, seed, 1, "")


def test_no_workers_is_refused():
    with pytest.raises(ValueError, match="n_jobs"):
        replicate(draw, 3, 1, 0, "")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_multiprocessing_back_end_gives_the_same_answers():
    data, axes = tm.simulate_tls(n_groups=2, seed=1), "survived | trials(total) ~ time(duration) + temp(temp)"
    res = tm.tls(axes, data, "binomial", tref=60).fit()

    def answers(n_jobs):
        options = {"family": "binomial", "tref": 60, "method": "wald", "n_jobs": n_jobs}
        return [
            res.bootstrap(6, seed=1, n_jobs=n_jobs).confint("z"),
            tm.coverage(res, "z", nsim=4, seed=1, method="wald", n_jobs=n_jobs).summary(),
            tm.fit_many(tm.tls, axes, data, "colony", parm="z", **options),
            pd.DataFrame(replicate(lambda number, rng: rng.random(), 4, 1, n_jobs, "")),
        ]

    with parallel_config("multiprocessing"):
        pooled = answers(2)
    for there, here in zip(pooled, answers(1), strict=True):
        pd.testing.assert_frame_equal(there, here)
