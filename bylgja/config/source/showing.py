"""Gives a merged config as `validate --show` prints it."""

from typing import Any

from bylgja.config.inheritance import ConfigJson, read_config
from bylgja.config.source.credentials import find_secrets
from bylgja.config.source.loader import find_config
from bylgja.config.variables import sole_variable
from bylgja.config.workspace import Workspace

# Whoever knows such an address or key can use it, so all of it is hidden.
_WHOLLY_SECRET = ("notify", "webhook", "secret", "ping_url")


def shown_config(workspace: Workspace, name: str) -> ConfigJson:
    """Return the config with its bases and `vars`. The environment's variables stay as `${NAME}`.

    Raises NotFoundError, or ConfigError if the files cannot be merged.
    """
    config = read_config(find_config(workspace, name))
    secrets = find_secrets(config.filled(workspace.variables))
    names = {value: f"${{{name}}}" for name, value in secrets.values.items()}

    def masked(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {inner: masked(each, inner) for inner, each in value.items()}
        if isinstance(value, list):
            return [masked(each, key) for each in value]
        if not isinstance(value, str):
            return names.get(str(value), value)
        if key in _WHOLLY_SECRET and not sole_variable(value):
            return "***"
        return names.get(value) or secrets.mask(value)

    shown: ConfigJson = masked(config.document, "")
    return shown
