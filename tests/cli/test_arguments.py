"""A slip in a command line is explained, and no repeated option is dropped in silence."""

import click
import pytest

from bylgja.cli.arguments import check_arguments
from bylgja.cli.root import root


def single_options(command, words=()):
    for option in command.params:
        if isinstance(option, click.Option) and not (option.is_flag or option.multiple):
            yield words, option
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from single_options(command.get_command(context, name), (*words, name))


def test_every_option_with_one_value_is_refused_or_warned_of_when_repeated(capsys):
    options = list(single_options(root))
    assert len(options) > 50
    for words, option in options:
        name = max(option.opts, key=len)
        check_arguments(click.Context(root), root, [*words, name, "1", name, "1"])
        assert not capsys.readouterr().err
        try:
            check_arguments(click.Context(root), root, [*words, option.opts[0], "1", f"{name}=2"])
            said = capsys.readouterr().err
        except click.UsageError as error:
            said = error.message
        assert f"{name} is given 2 times" in said, words


def test_a_setting_may_still_be_overridden(cli):
    result = cli("runs", "-n", "1", "--limit", "5", "--json")
    assert result.stdout.strip() == "[]" and "The last value counts" in result.stderr


@pytest.mark.parametrize("words", ["repair --source", "preview --url"])
def test_a_choice_that_would_be_lost_is_refused(cli, words):
    command, option = words.split()
    assert "takes one value" in cli(command, option, "a", option, "b", code=2).stderr


@pytest.mark.usefixtures("runs_in_process")
def test_filters_take_all_their_values(home, site):
    for name in "abc":
        site[f"/{name}"] = f"<h1>{name}</h1>" * (name != "c")
        fields = {"title": {"selector": "h1"}}
        config = {"vertical": name, "sources": [{"url": site.url(f"/{name}")}], "fields": fields}
        home.config(name, config)
    both = ("--vertical", "a", "--vertical", "b")
    assert [run["source"] for run in home.json("crawl", *both, *both)] == ["a", "b"]
    found = home.json("search", *both, "--fields", "title", "--fields", "_key", "--sort", "title")
    assert [each["title"] for each in found] == ["a", "b"]
    keys = [word for each in found for word in ("--key", each["_key"])]
    assert [each["id"] for each in home.json("changes", *keys)] == [1, 2]
    assert [each["id"] for each in home.json("changes", *keys, "-n", 1)] == [2]
    home.cli("crawl", "--source", "c", code=1)
    assert len(home.json("runs", "--status", "failed", "--status", "success")) == 3


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("crawl shop --incremental", "write: --source shop"),
        ("preview shop", "write: --source shop"),
        ("crawl https://shop.example/", "bylgja new NAME URL"),
        ("new https://shop.example/ --page", "before the URL"),
        ("crawl --sorce shop", "No such option"),
        ("alerts list --home /srv", "bylgja --home DIR alerts"),
        ("validate --source nothing", "There is no source 'nothing'"),
        ("changes -o changes.txt", "End it in .json, .jsonl, .csv, .atom"),
    ],
)
def test_a_common_slip_is_told_its_correction(home, words, advice):
    assert advice in home.cli(*words.split(), code=2).stderr
