import pytest

from bylgja.config.textfile import MOST_BYTES, read_text
from bylgja.config.workspace import read_env_file
from bylgja.model.errors import ConfigError


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "f").write_bytes(f"a=þú{line_end}b=中{line_end}".encode(encoding))
    assert read_text(tmp_path / "f") == "a=þú\nb=中\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a\ncafé".encode("cp1252"), "line 2: the byte 0xE9 is not valid UTF-8"),
        (b"PK\x03\x04\0\0", "not text"),
        (b" " * (MOST_BYTES + 1), "larger than the limit"),
        (None, "cannot be read: No such file"),
    ],
    ids=["windows-1252", "binary", "huge", "missing"],
)
def test_an_unreadable_file_is_refused_with_the_cause(tmp_path, content, cause):
    if content:
        (tmp_path / "f").write_bytes(content)
    with pytest.raises(ConfigError, match=cause):
        read_text(tmp_path / "f")


def test_dollars_and_hashes_in_passwords_stay_intact(tmp_path):
    lines = ["A=pa$$w${HOME}", "export B=x#y # note", "C='a #b $c'", "# D=1", "", 'E = "x y"']
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode("utf-16"))
    expected = {"A": "pa$$w${HOME}", "B": "x#y", "C": "a #b $c", "E": "x y"}
    assert read_env_file(tmp_path / ".env") == expected


def test_every_bad_line_of_an_env_file_is_named_and_none_is_shown(tmp_path):
    (tmp_path / ".env").write_text("A=1\n\nB: hunter2\nhunter2\nC=“hunter2”\nD='hunter2\n")
    with pytest.raises(ConfigError) as caught:
        read_env_file(tmp_path / ".env")
    assert [each.where for each in caught.value.problems] == [f"line {n}" for n in (3, 4, 5, 6)]
    assert "hunter2" not in str(caught.value)


def test_a_virtual_environment_called_env_is_passed_over(tmp_path):
    (tmp_path / ".env").mkdir()
    assert read_env_file(tmp_path / ".env") == {}
