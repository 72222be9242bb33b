"""Keeps every command from silently dropping an option that is given twice.

Click keeps only the last value. That is what people mean when they override a setting, as after a
shell alias, so there it only gets a warning. Any other option names something that would be lost.
"""

import click

from bylgja.cli.output import warn

_SETTINGS = frozenset(
    "--after --as-of --collection --concurrency --encoding --format --home --host --jitter --keep "  # noqa: SIM905
    "--limit --log-dir --max-age-days --max-items --offset --overlap --port --priority --retries "
    "--retry-delay --since --target --timeout --timezone --user".split()
)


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
            if name not in _SETTINGS:
                how = "Join them with commas" if "," in (option.metavar or "") else "Give only one"
                raise click.UsageError(f"{given}, but it takes one value. {how}.")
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
