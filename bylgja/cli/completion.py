"""The `completion` command."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
def command(shell: str) -> None:
    """Print the script for shell completion.

    It completes commands, options and the names of sources for the installed `bylgja` command.

    \b
    Examples:
      eval "$(bylgja completion bash)"    # in ~/.bashrc
      eval "$(bylgja completion zsh)"     # in ~/.zshrc
      bylgja completion fish > ~/.config/fish/completions/bylgja.fish
    """
    root = click.get_current_context().find_root().command
    click.echo(_SHELLS[shell](root, {}, "bylgja", "_BYLGJA_COMPLETE").source())
