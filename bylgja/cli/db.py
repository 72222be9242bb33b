"""The `db` commands."""

import sys
from dataclasses import asdict
from pathlib import Path

import click

from bylgja.cli.options import current_workspace, json_option
from bylgja.cli.output import say, show, show_json
from bylgja.maintenance import commands as maintenance
from bylgja.maintenance.daily_backup import BACKUPS_KEPT
from bylgja.model.errors import UsageError
from bylgja.model.text import count_of
from bylgja.store.store import database_file
from bylgja.system.disk import disk_fault

_FILE = click.Path(dir_okay=False, path_type=Path)
_keep_option = click.option(
    "--keep",
    metavar="N",
    type=click.IntRange(min=1),
    default=BACKUPS_KEPT,
    show_default=True,
    help="The number of backups to keep in the backups folder.",
)


@click.group("db")
def db_command() -> None:
    """Check, back up, restore, prune and copy the database.

    \b
    Examples:
      bylgja db check
      bylgja db backup --keep 14
      bylgja db restore
    """


@db_command.command()
@click.option("--rebuild", is_flag=True, help="Rebuild the search index, counts and views.")
@click.option(
    "--accept-loss", is_flag=True, help="Stop warning that an earlier database was deleted."
)
@json_option
def check(rebuild: bool, accept_loss: bool, as_json: bool) -> None:
    """Check the database for damage, and compare the search index with the records.

    Exits with 1 if something is wrong. Crawls can run during a check, but wait for a rebuild.

    \b
    Examples:
      bylgja db check
      bylgja db check --rebuild
    """
    checked = maintenance.check(current_workspace(), rebuild=rebuild, accepts_loss=accept_loss)
    if checked.warning:
        say(f"Warning: {checked.warning}")
    if as_json:
        show_json({"ok": not checked.problems, **asdict(checked)})
    elif checked.problems:
        for line in (f"{checked.database}:", *checked.problems, checked.next_step):
            show(line or "")
    elif not checked.exists:
        show(f"There is no database at {checked.database} yet.")
    else:
        rows = ", ".join(count_of(number, table[:-1]) for table, number in checked.rows.items())
        show(f"{checked.database} is {'rebuilt and ' * checked.rebuilt}ok: {rows}.")
    if checked.problems:
        sys.exit(1)


@db_command.command()
@click.option("-o", "--output", type=_FILE, help="Write it here instead of the backups folder.")
@_keep_option
@json_option
def backup(output: Path | None, keep: int, as_json: bool) -> None:
    """Make a verified copy of the database. Crawls can run at the same time.

    On PostgreSQL, this prints the pg_dump command to use instead.

    \b
    Examples:
      bylgja db backup
      bylgja db backup -o /mnt/backups/bylgja.db
    """
    made = maintenance.back_up(current_workspace(), output, keep)
    if as_json:
        show_json(asdict(made))
        return
    show(f"Backed up to {made.file} ({made.size_bytes / 1e6:,.1f} MB)")
    if made.deleted_backups:
        show(f"Deleted {count_of(len(made.deleted_backups), 'older backup')}.")


@db_command.command()
@click.argument("file", type=_FILE, required=False)
@json_option
def restore(file: Path | None, as_json: bool) -> None:
    """Replace the database with a backup, by default the newest.

    If the database was lost and started afresh, the default is the lost one's last backup.
    The replaced file is kept in the same folder. A database that is in use cannot be restored.

    \b
    Examples:
      bylgja db restore
      bylgja db restore /mnt/backups/bylgja.db
    """
    restored = maintenance.restore(current_workspace(), file)
    if as_json:
        show_json(asdict(restored))
        return
    show(f"Restored {restored.backup}")
    if restored.replaced:
        show(f"The database that it replaced is kept as {restored.replaced}")


@db_command.command()
@_keep_option
@json_option
def prune(keep: int, as_json: bool) -> None:
    """Delete old backups, and runs and saved pages older than 90 days.

    Records and changes are never deleted.

    \b
    Examples:
      bylgja db prune
      bylgja db prune --keep 2
    """
    workspace = current_workspace()
    pruned = maintenance.prune(workspace, keep)
    if (path := database_file(workspace)) and disk_fault(path.parent) == "full":
        say(f"Warning: the disk of {path} is still full. {maintenance.FREE_OTHER_FILES}")
    if as_json:
        show_json(asdict(pruned))
        return
    backups = count_of(len(pruned.deleted_backups), "backup")
    pages = count_of(pruned.deleted_pages, "saved page")
    show(f"Deleted {count_of(pruned.deleted_runs, 'run')}, {pages} and {backups}.")


@db_command.command()
@click.argument("places", nargs=-1, metavar="[[FILE] URL]")
@click.option("--to", metavar="URL", help="The same as giving the URL last.")
@json_option
def copy(places: tuple[str, ...], to: str | None, as_json: bool) -> None:
    """Copy the whole SQLite database to an empty one on PostgreSQL, and verify it.

    Ids are kept. No crawl may be running, and the file keeps its data. To keep the password out
    of the command line, use PGPASSWORD or a ${NAME} from the workspace's .env. If BYLGJA_DB is
    already set to the URL, you can leave the URL out, and data/bylgja.db is copied.

    \b
    Examples:
      bylgja db copy postgresql://bylgja@db.example/bylgja
      bylgja db copy old/bylgja.db '${NEW_DB}'
    """
    given = [*places, to] if to else list(places)
    url = given.pop() if given else None
    if len(given) > 1:  # Click's own refusal would quote the URL, with its password
        raise UsageError("db copy takes one file and one URL at most.")
    file = Path(given[0]) if given else None
    copied = maintenance.copy(current_workspace(), file, url, say)
    if as_json:
        show_json(asdict(copied))
        return
    tables = ("records", "changes", "runs")
    rows = ", ".join(count_of(copied.rows[table], table[:-1]) for table in tables)
    show(f"Copied {rows} and all else to {copied.target}, and read every row back.")
    show("Commands use it once BYLGJA_DB in .env is that URL, with its password.")
