"""Creates a workspace with the starter files."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.system.files import make_folder, replacing


@dataclass(frozen=True, slots=True)
class StarterFile:
    path: Path
    is_new: bool  # False if it already existed and was left as it is


def init(home: Path) -> list[StarterFile]:
    """Write the starter files that `home` lacks. Raises OSError."""
    workspace = Workspace(home.absolute(), {})
    starter = files("bylgja.practice") / "starter"
    configs = sorted((starter / "configs").iterdir(), key=lambda config: config.name)
    copies = [
        *((config, workspace.configs_dir / config.name, None) for config in configs),
        (starter / "schedule.yaml", workspace.schedule_file, None),
        (starter / "env", workspace.env_file, 0o600),
    ]
    make_folder(workspace.configs_dir)
    made = []
    for original, path, mode in copies:
        is_new = not (path.exists() or path.is_symlink())
        if is_new:
            with replacing(path, mode) as file:
                file.write(original.read_bytes())
        made.append(StarterFile(path, is_new))
    return made
