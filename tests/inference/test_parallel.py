import numpy as np
import pytest
from joblib import parallel_config

from tlsmixed.inference.parallel import replicate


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
