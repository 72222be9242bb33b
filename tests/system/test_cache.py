import pytest

from bylgja.system import cache


@pytest.fixture
def file(tmp_path):
    return tmp_path / "new folder" / "cache.json"


def test_a_value_is_read_back_only_under_its_key_and_version(file, monkeypatch):
    cache.write(file, "a long value " * 10, key="one")
    cache.write(file, {"names": {"b", "a"}}, key="two")
    assert cache.read(file, "two") == {"names": ["a", "b"]}
    assert cache.read(file, "one") is None
    monkeypatch.setattr(cache, "__version__", "999")
    assert cache.read(file, "two") is None


@pytest.mark.parametrize("content", [b"", b"[", b"5", b"[1, 2]", b"null", b"\xff\xfe\x00"])
def test_a_damaged_file_reads_as_none(file, content):
    cache.write(file, 1)
    file.write_bytes(content)
    assert cache.read(file) is None


def test_discarding_works_twice(file):
    cache.write(file, 1)
    cache.discard(file)
    cache.discard(file)
    assert cache.read(file) is None


def test_a_write_does_not_follow_a_link_and_its_failure_is_ignored(tmp_path):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "link").symlink_to(tmp_path / "precious")
    cache.write(tmp_path / "link", 1)
    assert (tmp_path / "precious").read_text() == "kept"
