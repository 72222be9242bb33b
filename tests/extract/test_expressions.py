import tracemalloc

import pytest

from bylgja.extract.errors import ConversionError, RuleError
from bylgja.extract.fields.expressions import Expression
from tests.extract.pages import SITE, item, value

VALUES = {"name": " Red Hat ", "price": 10, "tags": ["a", "b"], "specs": {"kg": "2"}, "no": None}


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("return name.strip().lower().replace(' ', '-')", "red-hat"),
        ("round(price / 3, 2) if 'Hat' in name else None", 3.33),
        ("max(len(tags), int(specs['kg']), float('1'))", 2),
        ("', '.join(t.upper() for t in tags if t != 'a')", "B"),
        ("{k: v for k, v in specs.items()}", {"kg": "2"}),
        ("f'{price:.2f} {name[1:4]}'", "10.00 Red"),
        ("no or sorted(tags, reverse=True)", ["b", "a"]),
        ("name.partition('d')", [" Re", "d", " Hat "]),
        ("float('nan')", None),
    ],
)
def test_an_expression_means_what_it_does_in_python(source, result):
    assert Expression(source).evaluate(VALUES) == result


@pytest.mark.parametrize(
    "source",
    [
        *["__import__('os')", "open('x')", "import os", "name.__class__", "name.__len__()"],
        *["'{0.__class__}'.format(name)", "name.format_map(specs)", "(lambda: 1)()", "a = 1"],
        *["tags.append(1)", "name.upper", "name.encode()", "1 << 9", "(x := 1)", "", "1; 2"],
        *["max(tags, key=len)", "-" * 100 + "1", "1+" * 2000 + "1", "b'x'", "name\x00"],
    ],
    ids=lambda source: repr(source[:30]),
)
def test_what_reaches_beyond_values_is_refused_when_the_config_is_read(source):
    with pytest.raises(RuleError):
        Expression(source)


@pytest.mark.parametrize(
    "source",
    [
        *["9 ** 9 ** 9", "(9 ** 300) * (9 ** 300)", "round(5, -10 ** 9)", "name * 10 ** 10"],
        *["[[name * 999] * 999] * 999", "name.zfill(10 ** 10)", "'%9999999999d' % 1"],
        *["f'{price:9999999999}'", "f'{price:{name}}'", "list('þ' * 4000000)"],
        "('a' * 99999).replace('a', 'b' * 99999)",
        "('a' * 99999).join('b' * 99999)",
        "('a' * 999999).strip('b' * 999999 + 'a')",
        "[name * 9999 for a in name * 99 for b in name * 99]",
    ],
)
def test_an_expression_cannot_run_away(source):
    expression = Expression(source)
    tracemalloc.start()
    try:
        with pytest.raises(ConversionError):
            expression.evaluate(VALUES)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


def test_stages_run_in_the_order_of_their_needs_and_see_defaults():
    fields = {
        "label": {"retrieve": "stage", "expression": "str(total) + ' in all'"},
        "total": {"selector": "i", "stage": "return int(value) * _count", "deps": ["_count"]},
        "_count": {"selector": "b", "default": 3},
    }
    assert item("<i>5</i>", fields).values == {"label": "15 in all", "total": 15}


@pytest.mark.parametrize(
    ("stage", "kind", "result"),
    [
        ("return value.split('/')[1]", "number", 7),
        ("return value + '.5'", "number", 5),
        ("return value * 2", "number", 10),
        ("return (value or 0) + 1", "integer", 6),
        ("return '/p/' + value", "url", f"{SITE}/p/5/7"),
    ],
)
def test_type_follows_a_stage_but_arithmetic_sees_a_number(stage, kind, result):
    assert value("<i>5/7</i>", "i", stage=stage, type=kind) == result


def test_a_failed_stage_is_counted_unless_its_input_was_missing():
    fields = {
        "wrong": {"selector": "i", "stage": "return int(value)"},
        "missing": {"selector": "b", "stage": "return value.strip()"},
        "joined": {"expression": "f'{missing}!'"},
    }
    found = item("<i>x</i>", fields)
    assert found.values == {"wrong": None, "missing": None, "joined": None}
    assert [each.field for each in found.unconverted] == ["wrong"]
