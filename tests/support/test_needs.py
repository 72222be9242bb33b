import pytest

from tests.support import needs

SKIPS, FAILS = pytest.skip.Exception, pytest.fail.Exception


def outcome(need, *arguments):
    """Catch both, because an unexpected skip would otherwise skip this test."""
    with pytest.raises((SKIPS, FAILS)) as caught:
        need(*arguments)
    return caught.type


@pytest.mark.parametrize(
    ("ci", "is_named", "has_parent", "expected"),
    [
        ("true", False, True, FAILS),
        ("true", True, False, FAILS),
        ("true", False, False, SKIPS),
        ("", True, True, SKIPS),
    ],
)
def test_a_missing_corpus_fails_in_ci_where_it_should_be_there(
    monkeypatch, tmp_path, ci, is_named, has_parent, expected
):
    folder = tmp_path / ("corpora" if has_parent else "missing/corpora")
    monkeypatch.setattr(needs, "CORPORA", folder)
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("TEST_CORPORA", str(folder) if is_named else "")
    assert outcome(needs.corpus, "cases.jsonl") is expected


@pytest.mark.parametrize(("ci", "expected"), [("true", FAILS), ("", SKIPS)])
def test_a_folder_does_not_stand_in_for_a_file(monkeypatch, tmp_path, ci, expected):
    monkeypatch.setenv("CI", ci)
    assert outcome(needs.need_file, tmp_path, "some-doc") is expected
