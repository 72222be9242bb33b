"""Catches the slips in a command line that Click would pass over, or explain badly.

Of an option that is given twice, Click keeps only the last value. Scripts rely on that to override
a setting, so it only gets a warning. It is refused where the earlier value names work that would
never be done.
"""

import shlex

import click

from bylgja.cli.output import warn

_NAMING_WORK = ("--source", "--vertical", "--url", "--show", "--cron", "--at", "--day")


def check_arguments(ctx: click.Context, command: click.Command, args: list[str]) -> None:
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
            check_arguments(ctx, subcommand, rest)
    elif parsed.args:
        _check_words(command, parsed.args)


def _check_words(command: click.Command, rest: list[str]) -> None:
    """Explain a source's name that lacks --source, and a URL that lacks its source's name.

    `rest` is what remains of the arguments without the options that take a value.
    """
    names = {name for each in command.params for name in each.opts if name.startswith("-")}
    words = [word for word in rest if word not in names]
    if not words or any(word.startswith("-") for word in words):
        return  # Click shows the help, or explains the unknown option.
    has_arguments = any(isinstance(each, click.Argument) for each in command.params)
    if "--source" in names and not has_arguments:
        if "://" in words[0]:
            raise click.UsageError("A URL needs a config. Write one with: bylgja new NAME URL")
        raise click.UsageError(
            f"Got unexpected extra argument ({words[0]}). "
            f"To name a source, write: --source {shlex.quote(words[0])}"
        )
    if command.name == "new" and "://" in words[0]:
        raise click.UsageError("Put a name for the source before the URL: bylgja new NAME URL")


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
