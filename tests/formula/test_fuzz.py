from validation import fuzz


def test_mutated_formulas_and_targets_give_a_model_or_a_message():
    found = list(fuzz.outcomes(1200, seed=1))
    assert [each for each in found if each.result.startswith("FAULT")] == []
    assert {each.result for each in found} == {"accepted", "FormulaError", "DataError"}


def test_the_texts_that_it_starts_from_are_valid():
    read = fuzz.readers()
    for kind, texts in (fuzz.FORMULAS | {"target": fuzz.TARGETS}).items():
        assert all(len(read[kind](text)) for text in texts)
