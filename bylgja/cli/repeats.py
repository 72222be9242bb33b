"""Keeps every command from silently dropping an option that is given twice.

Click keeps only the last value. Scripts rely on that to override a setting, so it only gets a
warning. It is refused where the earlier value names work that would never be done.
"""

import click

from bylgja.cli.output import warn

_NAMING_WORK = ("--source", "--vertical", "--url", "--show", "--cron", "--at", "--day")


def check_repeats(ctx: click.Context, command: click.Command, args: list[str]) -> None:
    """Check the arguments of a command and of its subcommands. Raise click.UsageError."""
    options = [
        each
        for each in command.params
        if isinstance(each, click.Option) and (each.secondary_opts or not each.is_flag)
    ]
    parsed = _parse_keeping_all(options, args, isinstance(command, click.Group))
    for number, option in enumerate(options):
        name, values = max(option.opts, key=len), parsed.params.get(f"on{number}") or ()
        if option.is_flag:
            if values and parsed.params.get(f"off{number}"):
                warn(f"{name} and {option.secondary_opts[0]} are both given. The last one counts.")
        elif len(set(values)) > 1 and not option.multiple:
            # The values are left out, since a URL may hold a password.
            given = f"{name} is given {len(values)} times"
            if name in _NAMING_WORK and command.name != "demo":  # whose --day is a setting
                raise click.UsageError(
                    f"{given}, but it takes one value here. Run the command once for each."
                )
            warn(f"{given}. The last value counts.")
    if isinstance(command, click.Group) and parsed.args:
        first, *rest = parsed.args
        if subcommand := command.get_command(ctx, first):
            check_repeats(ctx, subcommand, rest)


def _parse_keeping_all(
    options: list[click.Option], args: list[str], is_group: bool
) -> click.Context:
    """Parse with copies of the options that collect every value, and convert or check none."""
    copies: list[click.Parameter] = []
    for number, option in enumerate(options):
        if option.is_flag:
            copies.append(click.Option([f"on{number}", *option.opts], count=True))
            copies.append(click.Option([f"off{number}", *option.secondary_opts], count=True))
        else:
            names = [f"on{number}", *option.opts]
            copies.append(click.Option(names, multiple=True, nargs=option.nargs))
    return click.Command(None, params=copies, add_help_option=False).make_context(
        None,
        list(args),
        resilient_parsing=True,
        allow_extra_args=True,
        ignore_unknown_options=True,
        allow_interspersed_args=not is_group,
    )
