"""The root command: finds the subcommand, and turns errors into messages and exit codes."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from bylgja import __version__

# name: (module, one line of help). This lets `--help` list commands without importing them.
# The module defines the command as `NAME_command`.
COMMANDS = {
    "crawl": ("crawl", "Crawl sources and store their records."),
    "search": ("records", "Find records by words and field values."),
    "export": ("export", "Write records as JSON, JSON Lines, CSV or xlsx."),
    "stats": ("runs", "Count each source's records."),
    "health": ("health", "Show each source's state and how to fix any problem."),
    "summary": ("summary", "Report what is broken, what changed, and the largest moves."),
    "runs": ("runs", "List runs, or show one with its errors."),
    "changes": ("changes", "List what was added, changed, removed or returned."),
    "deliver": ("deliver", "Send the waiting changes to the webhooks, or replay them."),
    "undo": ("undo", "Take back what a run changed."),
    "validate": ("authoring", "Check configs and schedules without fetching anything."),
    "preview": ("authoring", "Try a config on a few pages, and store nothing."),
    "new": ("authoring", "Write a config from a URL."),
    "repair": ("authoring", "Find new selectors after a redesign."),
    "test": ("fleet", "Replay saved pages, and compare their records."),
    "source": ("fleet", "Rename or retire a source, or rename a field."),
    "install-cron": ("schedule_manage", "Install the schedules as a cron file."),
    "schedule": ("schedule", "List, run and edit schedules."),
    "scheduler": ("servers", "Run the schedules in the foreground, without cron."),
    "alerts": ("health", "List the alerts, or send a test message."),
    "urls": ("urls", "Keep a library of single URLs, with tags."),
    "serve": ("servers", "Serve the data to an AI assistant (MCP over stdio)."),
    "web": ("servers", "Serve the dashboard and the HTTP API."),
    "worker": ("servers", "Carry out queued runs, on this or another machine."),
    "db": ("db", "Check, back up, restore and prune the database."),
    "init": ("workspace", "Make a workspace with the practice configs."),
    "demo": ("workspace", "Serve the practice site, or set its day and design."),
    "completion": ("workspace", "Print the script for shell completion."),
}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"bylgja.cli.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if len(args) > 1 and not ctx.resilient_parsing:
            from bylgja.cli.repeats import check_repeats

            check_repeats(ctx, self, args)
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from bylgja.model.errors import did_you_mean

            ctx.fail(f"No such command {args[0]!r}.{did_you_mean(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from bylgja.cli.output import say
        from bylgja.model.errors import BylgjaError, os_error_message

        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, closed the pipe. Keep the flush at exit from failing too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except BylgjaError as error:
            say(f"Error: {error}")
            ctx.exit(error.exit_code)
        except OSError as error:
            say(f"Error: {os_error_message(error)}")
            ctx.exit(1)


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The workspace folder. Default: BYLGJA_HOME, or else the current folder.",
)
@click.version_option(__version__, prog_name="bylgja")
def root(home: Path | None) -> None:
    """Keep a database of web data fresh.

    \b
    Examples:
      bylgja init scrapers && cd scrapers
      bylgja crawl --source all
      bylgja search --destination Greece
      bylgja export -o output/records.csv
      sudo "$(command -v bylgja)" install-cron

    Exit codes: 0 success or skipped, 1 failed, 2 wrong usage or invalid config, 3 partial.
    """
