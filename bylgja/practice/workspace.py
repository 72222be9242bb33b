"""Creates a workspace with the starter files."""

from importlib.resources import files
from pathlib import Path

from bylgja.config.catalog import headings
from bylgja.config.source.routes import ANY, routes_meant
from bylgja.config.workspace import Workspace
from bylgja.system.files import make_folder, replacing

_CATCH_ALL = "products"  # the starter config that has the route "*"


def init(home: Path) -> dict[Path, bool]:
    """Write the starter files that `home` lacks, and return whether each is new. Raises OSError."""
    workspace = Workspace(home.absolute(), {})
    starter = files("bylgja.practice") / "starter"
    configs = sorted((starter / "configs").iterdir(), key=lambda config: config.name)
    others = (each for each in headings(workspace) if each.name != _CATCH_ALL)
    if any(ANY in routes_meant(each.routes) for each in others):  # It could take their URLs.
        configs = [config for config in configs if config.name != f"{_CATCH_ALL}.json"]
    copies = [
        *((config, workspace.configs_dir / config.name, None) for config in configs),
        (starter / "schedule.yaml", workspace.schedule_file, None),
        (starter / "env", workspace.env_file, 0o600),
    ]
    make_folder(workspace.configs_dir)
    is_new = {path: not (path.exists() or path.is_symlink()) for _, path, _ in copies}
    for original, path, mode in copies:
        if is_new[path]:
            with replacing(path, mode) as file:
                file.write(original.read_bytes())
    return is_new
