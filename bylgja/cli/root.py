"""The root command: finds the subcommand, and turns errors into messages and exit codes."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from bylgja import __version__

# task: {name: (module, one line of help)}. This lets `--help` list commands without importing
# them. The module defines the command as `NAME_command`.
TASKS = {
    "Get started": {
        "init": ("workspace", "Make a workspace with the practice configs."),
        "demo": ("workspace", "Serve the practice site, or set its day and design."),
        "completion": ("workspace", "Print the script for shell completion."),
    },
    "Write and mend sources": {
        "new": ("new", "Write a config from a URL."),
        "validate": ("validate", "Check configs and schedules without fetching anything."),
        "preview": ("preview", "Try a config on a few pages, and store nothing."),
        "repair": ("repair", "Find new selectors after a redesign."),
        "test": ("fleet", "Replay saved pages, and compare their records."),
        "source": ("fleet", "Rename or retire a source, or rename a field."),
    },
    "Crawl and schedule": {
        "crawl": ("crawl", "Crawl sources and store their records."),
        "schedule": ("schedule", "List, run and edit schedules."),
        "install-cron": ("install_cron", "Install the schedules as a cron file."),
        "scheduler": ("servers", "Run the schedules in the foreground, without cron."),
        "worker": ("servers", "Carry out queued runs, on this or another machine."),
        "urls": ("urls", "Keep a library of single URLs, with tags."),
    },
    "Read and send the data": {
        "search": ("records", "Find records by words and field values."),
        "export": ("export", "Write records as JSON, JSON Lines, CSV or xlsx."),
        "changes": ("changes", "List what was added, changed, removed or returned."),
        "stats": ("runs", "Count each source's records."),
        "deliver": ("deliver", "Send the waiting changes to the webhooks, or replay them."),
    },
    "Check and recover": {
        "health": ("health", "Show each source's state and how to fix any problem."),
        "runs": ("runs", "List runs, or show one with its errors."),
        "alerts": ("health", "List the alerts, or send a test message."),
        "summary": ("summary", "Report what is broken, what changed, and the largest moves."),
        "undo": ("undo", "Take back what a run changed."),
        "db": ("db", "Check, back up, restore, prune and copy the database."),
    },
    "Serve the data": {
        "web": ("servers", "Serve the dashboard and the HTTP API."),
        "serve": ("servers", "Serve the data to an AI assistant (MCP over stdio)."),
    },
}
COMMANDS = {name: entry for commands in TASKS.values() for name, entry in commands.items()}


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
            from bylgja.cli.arguments import check_arguments

            check_arguments(ctx, self, args)
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from bylgja.model.errors import did_you_mean

            ctx.fail(f"No such command {args[0]!r}.{did_you_mean(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, commands in TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(width), summary) for name, (_, summary) in commands.items()]
                )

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
        except click.NoSuchOption as error:
            if error.option_name != "--home":
                raise
            advice = "--home goes before the command, as in: bylgja --home DIR"
            raise click.UsageError(f"{advice} {ctx.invoked_subcommand}", error.ctx) from None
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
      bylgja new lamps https://shop.example/lamps --schedule daily
      bylgja crawl --source all
      bylgja search --destination Greece
      bylgja export -o output/records.csv
      sudo "$(command -v bylgja)" install-cron

    Exit codes: 0 success or skipped, 1 failed, 2 wrong usage or invalid config, 3 partial.
    """
