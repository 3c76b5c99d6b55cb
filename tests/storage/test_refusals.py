"""Files that cannot be trusted, and results that cannot be stored."""

import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from catalogue import EXAMPLES, fitted

import tlsmixed as tm


@pytest.fixture
def path(tmp_path):
    fitted("ols").save(tmp_path / "ols.tlsmixed")
    return tmp_path / "ols.tlsmixed"


def rewrite(path, change=lambda manifest: None, **members):
    with zipfile.ZipFile(path) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(content["manifest.json"])
    change(manifest)
    with zipfile.ZipFile(path, "w") as archive:
        for name, each in (content | {"manifest.json": json.dumps(manifest)} | members).items():
            archive.writestr(name, each)


def test_a_file_cut_short_anywhere_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(tm.StorageError, match="cut short"):
            tm.load(path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), 61):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            assert tm.load(path).llf == pytest.approx(fitted("ols").llf, abs=1e-9)
        except tm.StorageError:
            refused += 1
    assert refused > 0.7 * len(whole) / 61


def test_foreign_files_are_refused(path):
    path.write_bytes(pickle.dumps(fitted("ols")))
    with pytest.raises(tm.StorageError, match="`save` did not write it"):
        tm.load(path)
    np.savez(path.with_suffix(".npz"), x=np.ones(3))
    with pytest.raises(tm.StorageError, match="not one that `save` wrote"):
        tm.load(path.with_suffix(".npz"))


def test_a_newer_format_asks_for_an_upgrade(path):
    rewrite(path, lambda manifest: manifest.update(version=99, written_by="9.0"))
    with pytest.raises(tm.StorageError, match=r"format 99, from tlsmixed 9\.0.*Upgrade"):
        tm.load(path)


def test_estimates_that_do_not_belong_to_the_data_are_refused(path):
    rewrite(path, lambda manifest: manifest["result"].update(llf=-1.0))
    with pytest.raises(tm.StorageError, match="not its own"):
        tm.load(path)


def test_a_pickled_array_is_not_read(path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([print], dtype=object))
    rewrite(path, **{"arrays/0.npy": pickled.getvalue()})
    with pytest.raises(tm.StorageError, match="allow_pickle"):
        tm.load(path)


@pytest.mark.parametrize(
    "place",
    ["y ~ I({})", "I({}) ~ x", "y ~ offset({})", "y ~ x + (I({}) | g)", "y | weights(center({})) ~ x"],
)
@pytest.mark.parametrize(
    "code",
    [
        "open(mark, 'w')",
        "np.save(mark, x)",
        "x.to_csv(mark)",
        "eval('open(mark, chr(119))')",
        "max([mark], key=exec)",
        "x.agg('to_csv', 0, mark)",
        "[open(mark, 'w') for _ in x]",
        "(lambda: open(mark, 'w'))()",
        "x.__class__.to_csv(x, mark)",
        "Q('x').to_csv(mark)",
        "f.str.replace('a', open)",
        "f.str._data.to_csv(mark)",
        "mark.format(x)",
    ],
)
def test_a_formula_in_a_file_runs_no_other_code(tmp_path, place, code):
    path, mark = tmp_path / "file", tmp_path / "mark.npy"
    fitted("slopes").save(path)
    change = {"formula": place.format(code), "variables": {"mark": str(mark)}}
    rewrite(path, lambda manifest: manifest["result"]["model"].update(change))
    with pytest.raises(tm.StorageError, match="only arithmetic and the documented transforms"):
        tm.load(path)
    assert not mark.exists()


@pytest.mark.parametrize(
    "variable", [{"$": "module", "name": "os"}, {"$": "function", "name": "load"}, {"$": "Popen"}]
)
def test_a_file_cannot_name_other_code(path, variable):
    rewrite(path, lambda manifest: manifest["result"]["model"].update(variables={"f": variable}))
    with pytest.raises(tm.StorageError, match=variable.get("name", "Popen")):
        tm.load(path)


def double(values):
    return 2 * values


@pytest.mark.parametrize(("term", "named"), [("double(x)", "'double'"), ("I(x.rank())", r"x\.rank")])
def test_save_says_what_it_cannot_store_and_leaves_the_old_file(path, term, named):
    before = path.read_bytes()
    with pytest.raises(tm.StorageError, match=f"cannot be saved.*{named}.*column of the data"):
        tm.glmm(f"y ~ {term}", EXAMPLES["ols"].data()).fit().save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_save_that_breaks_off_leaves_the_old_file(path, monkeypatch, failure):
    def fail(*_):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(type(failure)):
        fitted("slopes").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_private_file_stays_private_and_a_link_stays_a_link(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    fitted("slopes").save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert tm.load(path).model.formula == fitted("slopes").model.formula


def test_a_read_only_file_is_left_alone(path):
    path.chmod(0o444)
    before = path.read_bytes()
    with pytest.raises(PermissionError, match=r"read-only.*ols\.tlsmixed"):
        fitted("slopes").save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("place", ["absent/fit", "ols.tlsmixed/fit", "."])
def test_errors_name_the_callers_path(path, place):
    with pytest.raises(OSError) as error:
        fitted("ols").save(path.parent / place)
    assert error.value.filename == str(path.parent / place)
    assert "draft" not in str(error.value)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("term", [r"abs(x + len('`\\'))", """center(x + len("it's"))"""])
def test_text_that_formulaic_would_misquote_is_refused(path, term):
    rewrite(path, lambda manifest: manifest["result"]["model"].update(formula=f"{term} ~ 1"))
    with pytest.raises(tm.StorageError, match="only arithmetic"):
        tm.load(path)
