"""The cache holds code, so it gives back only what its user wrote."""

import os

import pytest

from tlsmixed.numerics import cache

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Owners and modes are those of POSIX.")


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv("TLSMIXED_CACHE", str(tmp_path))
    mask = os.umask(0)
    cache.write("name", b"code")
    os.umask(mask)
    assert cache.read("name") == b"code"
    return cache.folder() / "name"


def test_entries_are_private_whatever_the_umask(entry, tmp_path):
    assert entry.parent.parent == tmp_path
    assert (entry.parent.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)


@pytest.mark.parametrize("place", ["entry", "folder"])
def test_what_others_can_write_is_not_read(entry, place):
    (entry if place == "entry" else entry.parent).chmod(0o777)
    assert cache.read("name") is None


def test_a_folder_that_someone_else_made_is_not_used(entry, monkeypatch):
    other = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other)
    entry.parent.rename(cache.folder())
    cache.write("new", b"code")
    assert cache.read("name") is None
    assert os.listdir(cache.folder()) == ["name"]


def test_links_are_not_followed(entry, tmp_path):
    entry.symlink_to(entry.rename(tmp_path / "elsewhere"))
    assert cache.read("name") is None
    cache.write("name", b"other code")
    assert cache.read("name") == b"other code"
    assert (tmp_path / "elsewhere").read_bytes()[32:] == b"code"


def test_without_a_home_folder_nothing_is_kept(tmp_path, monkeypatch):
    def unknown(_):
        raise KeyError

    for name in ("TLSMIXED_CACHE", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", unknown)
    monkeypatch.chdir(tmp_path)
    cache.write("name", b"code")
    assert cache.read("name") is None
    assert not list(tmp_path.iterdir())
