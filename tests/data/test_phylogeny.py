"""Trees to covariances, worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from tlsmixed import DataError
from tlsmixed.data.phylogeny import phylo_covariance, phylogeny

TREE = "(((a_1:1,'b c':2)90:2,d:1[a comment],e:3):1,f:4):7;"
SHARED = [[4, 3, 1, 1, 0], [3, 5, 1, 1, 0], [1, 1, 2, 1, 0], [1, 1, 1, 4, 0], [0, 0, 0, 0, 4]]


def test_a_covariance_is_the_shared_path(tmp_path):
    matrix = phylo_covariance(TREE, correlation=False)
    assert list(matrix.index) == list(matrix.columns) == ["a_1", "b c", "d", "e", "f"]
    assert_allclose(matrix, SHARED)
    (path := tmp_path / "tree (1).nwk").write_text(TREE + "\n")
    assert_allclose(phylo_covariance(str(path)), SHARED / np.sqrt(np.outer(*[np.diag(SHARED)] * 2)))


@pytest.mark.parametrize(
    ("tree", "words"),
    [
        ("((a,b),c);", "missing or negative length"),
        ("(a:1,b:-1);", "missing or negative length"),
        ("(a:1,a:1);", "name of its own"),
        ("(a:1,:1);", "name of its own"),
        ("(a:1,b:0);", "lies on the root"),
        ("(a:1,b:1);(a:1,b:1);", "exactly one"),
        ("((a:1,b:1):1,c:1;", "Newick"),
    ],
)
def test_a_faulty_tree_is_refused(tree, words):
    with pytest.raises(DataError, match=words):
        phylo_covariance(tree)


def ladder(tips):
    return "(" * (tips - 1) + "t0:1" + "".join(f",t{k}:{k}):1" for k in range(1, tips)) + ";"


def test_depth_is_no_limit():
    matrix = phylo_covariance(ladder(2_000), correlation=False).to_numpy()
    shared = 1_999 - np.maximum.outer(*[np.arange(2_000)] * 2)
    assert_allclose(matrix, shared + np.diag(1_999 - shared.diagonal()))
    chain = "(" * 100_001 + "a:1,b:1" + "):1" * 100_000 + ",c:1);"
    assert phylo_covariance(chain, correlation=False).loc["a", "b"] == 100_000


def test_a_tree_too_large_for_a_matrix_is_refused():
    with pytest.raises(DataError, match=r"40,000 tips.*limit is 16,000"):
        phylo_covariance(ladder(40_000))


def test_quotes_comments_and_line_breaks():
    matrix = phylo_covariance("[&R] ( 'it''s (a)'[&x={1,2}[y]] : 2e-1 ,\r\n b :1)root;", correlation=False)
    assert dict(matrix.sum()) == {"it's (a)": 0.2, "b": 1}


NEXUS = """#NEXUS [written by hand; with a tree = (x,y)]
BEGIN TAXA; DIMENSIONS NTAX = 5; TAXLABELS a_1 'b c' d e f; END;
begin trees;
  {}
  TREE * 'best; tree' [&lnP=-1] = [&R] ((({}:1,{}[&rate=1]:2)90:2,3:1,4:3):1,5:4);
end;
"""


@pytest.mark.parametrize(
    "parts", [("", 1, 2), ("", "a_1", "'b c'"), ("Translate 2 a_1,\n 1 'b c', 3 d, 4 e, 5 f\n;", 2, 1)]
)
def test_nexus_gives_the_same_tree(parts):
    assert_frame_equal(phylo_covariance(NEXUS.format(*parts)), phylo_covariance(TREE))


def test_nexus_must_hold_one_tree():
    with pytest.raises(DataError, match="has 2 trees"):
        phylogeny(NEXUS.format("tree first = (1:1,2:1);", 1, 2))


def test_an_underscore_matches_a_space():
    assert phylogeny(TREE, correlation=False).covariance(["a 1", "b_c"]).iloc[0, 1] == 3
