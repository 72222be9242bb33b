"""The `urls` group."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from bylgja.cli.options import current_workspace, json_option, limit_option
from bylgja.cli.output import say, show, show_json, show_table, warn
from bylgja.config.tags import is_url
from bylgja.config.workspace import Workspace
from bylgja.library import urls as library
from bylgja.library.planning import current_plan
from bylgja.model.library import ListedUrl
from bylgja.model.text import count_of, shorten

_LONGEST_MESSAGE = 60

_tag_option = click.option(
    "--tag", "tags", multiple=True, metavar="TAG", help="Add this tag to the URLs. Can be repeated."
)
_having_option = click.option(
    "--having", multiple=True, metavar="TAG", help="Also select every URL that has this tag."
)


@click.group("urls")
def urls_command() -> None:
    """Keep a library of single URLs, with tags.

    \b
    Examples:
      bylgja urls add https://shop.example/p/1 --tag electronics
      bylgja urls import products.xlsx
      bylgja urls list --tag electronics
      bylgja crawl --tag electronics
    """


@urls_command.command("add")
@click.argument("urls", nargs=-1, required=True, metavar="URL...")
@_tag_option
@json_option
def add(urls: tuple[str, ...], tags: tuple[str, ...], as_json: bool) -> None:
    """Add URLs to the library, or add tags to those already in it.

    \b
    Examples:
      bylgja urls add https://shop.example/p/1 shop.example/p/2 --tag electronics

    The exit code is 3 if some of the URLs are invalid, and 2 if all are.
    """
    workspace = current_workspace()
    _report(workspace, library.add_urls(workspace, urls, tags), "", as_json)


@urls_command.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@_tag_option
@click.option(
    "--encoding", metavar="NAME", help="The encoding of a non-Unicode file, such as cp1251."
)
@json_option
def import_command(file: str, tags: tuple[str, ...], encoding: str | None, as_json: bool) -> None:
    """Add URLs from a plain list or from a CSV or xlsx table.

    A list has one URL on each line. A table has a column `url` and may have `tags`. Its other
    columns become fields of each URL's record.

    \b
    Examples:
      bylgja urls import products.xlsx --tag spring
      grep /p/ links.txt | bylgja urls import -

    Invalid rows are listed by line number and the others are added. The exit code is then 3, or 2
    if every row was invalid.
    """
    workspace, path = current_workspace(), Path("/dev/stdin" if file == "-" else file)
    _report(workspace, library.import_urls(workspace, path, tags, encoding), f"{path}: ", as_json)


@urls_command.command("list")
@click.option(
    "--tag",
    "tags",
    multiple=True,
    metavar="TAG",
    help="Show only URLs with this tag. Can be repeated.",
)
@limit_option("How many URLs to show. Default: all.")
@click.option(
    "--offset", type=click.IntRange(min=0), default=0, metavar="N", help="How many URLs to skip."
)
@json_option
def list_command(tags: tuple[str, ...], limit: int | None, offset: int, as_json: bool) -> None:
    """Show each URL with its route, its last result and its tags.

    \b
    Examples:
      bylgja urls list
      bylgja urls list --tag electronics --tag domain:shop.example --json
    """
    workspace = current_workspace()
    found = library.list_urls(workspace, tags, limit, offset)
    if as_json:
        show_json([each.as_json() for each in found])
        return
    if found:
        show_table(("url", "route", "last result", "at", "tags"), map(_row, found))
        say(f"{len(found):,} of {count_of(library.count_urls(workspace, tags), 'URL')}.")
    for warning in current_plan(workspace, tags).warnings:
        say(f"Warning: {warning}" if found else warning)


@urls_command.command("tags")
@json_option
def tags_command(as_json: bool) -> None:
    """Show how many URLs have each tag.

    \b
    Examples:
      bylgja urls tags
    """
    counts = library.list_tags(current_workspace())
    if as_json:
        show_json([{"tag": tag, "urls": count} for tag, count in counts.items()])
    else:
        show_table(("tag", "urls"), counts.items())


@urls_command.command("tag")
@click.argument("words", nargs=-1, metavar="URL...")
@_tag_option
@_having_option
@json_option
def tag(
    words: tuple[str, ...], tags: tuple[str, ...], having: tuple[str, ...], as_json: bool
) -> None:
    """Add tags to URLs in the library.

    \b
    Examples:
      bylgja urls tag https://shop.example/p/1 --tag sale
      bylgja urls tag --having domain:shop.example --tag retail
    """
    urls, tags = _urls_and_tags(words, tags)
    _done("tagged", library.tag_urls(current_workspace(), urls, tags, having), as_json)


@urls_command.command("untag")
@click.argument("words", nargs=-1, metavar="URL...")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Remove this tag from the URLs.")
@_having_option
@json_option
def untag(
    words: tuple[str, ...], tags: tuple[str, ...], having: tuple[str, ...], as_json: bool
) -> None:
    """Remove tags from URLs in the library.

    \b
    Examples:
      bylgja urls untag https://shop.example/p/1 --tag sale
      bylgja urls untag --having sale --tag sale
    """
    urls, tags = _urls_and_tags(words, tags)
    _done("untagged", library.untag_urls(current_workspace(), urls, tags, having), as_json)


@urls_command.command("remove")
@click.argument("urls", nargs=-1, metavar="URL...")
@_having_option
@json_option
def remove(urls: tuple[str, ...], having: tuple[str, ...], as_json: bool) -> None:
    """Remove URLs from the library. Their records and history are kept.

    \b
    Examples:
      bylgja urls remove https://shop.example/p/1
      bylgja urls remove --having domain:closed.example
    """
    _done("removed", library.remove_urls(current_workspace(), urls, having), as_json)


def _urls_and_tags(
    words: tuple[str, ...], tags: tuple[str, ...]
) -> tuple[list[str], tuple[str, ...]]:
    """Without --tag, the words that are not URLs are the tags, as in `urls tag URL sale`."""
    urls = [word for word in words if tags or is_url(word)]
    return urls, tags or tuple(word for word in words if not is_url(word))


def _row(listed: ListedUrl) -> tuple[object, ...]:
    last = listed.last
    result = last and ": ".join(filter(None, (last.result, last.message)))
    route = f"{listed.route} (disabled)" if listed.route_enabled is False else listed.route
    return (
        listed.url,
        route or "no route",
        result and shorten(result, _LONGEST_MESSAGE),
        last and last.at,
        listed.tags,
    )


def _report(workspace: Workspace, added: library.Added, where: str, as_json: bool) -> None:
    for rejected in added.rejected:
        say(f"{where}{rejected}")
    for note in added.notes:
        say(f"Note: {note}")
    if as_json:
        show_json(asdict(added))
    else:
        counts = {"there already": added.known, "repeated": added.repeated}
        others = (counts | {"rejected": len(added.rejected)}).items()
        rest = "".join(f", {count:,} {what}" for what, count in others if count)
        show(f"Added {count_of(added.added, 'URL')}{rest}.")
    if added.added and (fault := current_plan(workspace).fault):
        warn(fault)
    if added.rejected:
        sys.exit(3 if added.added + added.known else 2)


def _done(verb: str, count: int, as_json: bool) -> None:
    if as_json:
        show_json({verb: count})
    else:
        show(f"{verb.capitalize()} {count_of(count, 'URL')}.")
