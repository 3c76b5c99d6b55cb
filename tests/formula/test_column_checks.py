import pytest

from tlsmixed.errors import DataError


def test_suspicious_levels_get_diagnostics(linear, data):
    data = data.assign(age=data.age.astype(str), f=data.f.replace("c", "A "), one="k")
    found = {each.code: each.message for each in linear("y ~ age + one + (1 | f)", data).diagnostics}
    assert set(found) == {"numeric_text", "single_level", "similar_levels"}
    assert "'A' and 'a'" in found["similar_levels"]
    padded = linear("y ~ f", data.assign(f=data.f.replace("A ", " a")))
    assert padded.fixed["mu"].names == ("Intercept", "f[T.b]")
    assert "' a' and 'a'" in padded.diagnostics[0].message
    assert linear("y ~ C(age)", data).diagnostics == ()


@pytest.mark.parametrize("other", ["b.", "\uff42", "b\u200b", "\ufeffb"])
def test_levels_that_differ_by_a_mark_are_named(linear, data, other):
    data.loc[100, "f"] = other
    assert [each.code for each in linear("y ~ f", data).diagnostics] == ["similar_levels"]


@pytest.mark.parametrize(
    ("spell", "words"),
    [
        (lambda v: f"{400 * v:,}", "thousands separator or a decimal comma"),
        (lambda v: f"{400 * v:,}.5", r"thousands separator in.*thousands=\."),
        (lambda v: f"{400 * v:,}".replace(",", "\u202f"), "thousands separator in"),
        (lambda v: f"{v}%", "not a plain number"),
        (lambda v: str(v - 12).replace("-", "\u2212"), "not a plain number"),
    ],
)
def test_numbers_with_symbols_do_not_become_levels(linear, data, spell, words):
    with pytest.raises(DataError, match=words):
        linear("y ~ x", data.assign(x=[spell(v) for v in range(24)]))
