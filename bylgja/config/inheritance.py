"""Reads a config together with the bases that it `extends`, and fills in its `vars`.

Everything that reads a config does so through `read_config`. Cron wakes use it: keep imports light.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from bylgja.config.jsonfile import read_json
from bylgja.config.keypath import KeyPath, is_within, spell
from bylgja.config.textfile import file_error
from bylgja.config.variables import FilledConfig, VariableUse, fill_variables, fill_vars
from bylgja.model.errors import ConfigError, Problem, did_you_mean
from bylgja.system.files import edited_at

MOST_BASES = 20
_NOT_INHERITED_FROM_A_SOURCE = ("enabled", "retired", "schedule")

ConfigJson = dict[str, Any]


@dataclass(frozen=True, slots=True)
class MergedConfig:
    file: Path
    document: ConfigJson = field(repr=False)  # with its `vars` filled in, and without that key
    written: ConfigJson = field(repr=False)  # with no variable filled in
    inherited: ConfigJson = field(
        default_factory=dict, repr=False
    )  # the merged bases, without this file
    bases: tuple[Path, ...] = ()
    key_files: Mapping[KeyPath, Path] = field(default_factory=dict)  # the file that set each key
    uses: tuple[VariableUse, ...] = ()  # of its `vars`

    def filled(self, variables: Mapping[str, str]) -> FilledConfig:
        """Return the config with the environment's variables filled in as well."""
        filled = fill_variables(self.document, variables)
        own = (
            replace(
                use, value=fill_variables({"request": use.value}, variables).document["request"]
            )
            for use in self.uses
        )
        advice = f' A value that is no secret can go in "vars" in {self.file.name}.'
        faults = tuple(
            (at, message + advice * (bool(self.bases) and " is not set" in message))
            for at, message in filled.faults
        )
        return FilledConfig(filled.document, (*filled.uses, *own), faults)

    def located(self, problem: Problem) -> Problem:
        """Return the problem with the file that holds its key."""
        if problem.file != self.file:
            return problem
        paths = (path for path in self.key_files if is_within(problem.where, spell(path)))
        return replace(problem, file=self.key_files.get(max(paths, key=len, default=()), self.file))


def read_config(
    file: Path, folder: Path | None = None, own: ConfigJson | None = None
) -> MergedConfig:
    """Return the merged config, or raise ConfigError.

    `folder` is where the paths of `extends` start, by default the file's own. `own` stands in for
    the file's JSON, to try an edit.
    """
    own = read_json(file) if own is None else own
    if "extends" not in own and "vars" not in own:
        return MergedConfig(file, own, own)
    bases: dict[Path, ConfigJson] = {}
    _add_bases(bases, folder or file.parent, (file,), own)
    key_files: dict[KeyPath, Path] = {}
    inherited: ConfigJson = {}
    for base, document in bases.items():
        inherited = _merged(inherited, document, (), base, key_files)
    written = _merged(inherited, own, (), file, key_files)
    filled = fill_vars(written)
    config = MergedConfig(
        file, filled.document, written, inherited, tuple(bases), key_files, filled.uses
    )
    if filled.faults:
        raise ConfigError(
            config.located(Problem(file, spell(at), why)) for at, why in filled.faults
        )
    return config


def inheritable_keys(document: ConfigJson, base: Path, folder: Path) -> ConfigJson:
    """Return a base's keys. If it is itself a source, leave out those on when it runs."""
    left_out = _NOT_INHERITED_FROM_A_SOURCE if base.parent == folder else ()
    return {key: value for key, value in document.items() if key not in left_out}


def bases_of(file: Path) -> tuple[Path, ...]:
    """Return the files that a config is made of besides its own, or none if it is unreadable."""
    with suppress(ConfigError):
        return read_config(file).bases if file.suffix == ".json" else ()
    return ()


def last_edited_at(file: Path) -> datetime | None:
    """Return when a schedule file, or a config or any of its bases, was last written."""
    return max(filter(None, map(edited_at, (file, *bases_of(file)))), default=None)


def _add_bases(
    bases: dict[Path, ConfigJson], folder: Path, chain: tuple[Path, ...], document: ConfigJson
) -> None:
    """Add each base after the bases that it extends. A base is added only the first time."""
    file = chain[-1]
    for where, base in _named_bases(file, folder, document.get("extends")):
        if base in chain:
            circle = " → ".join(os.path.relpath(each, folder) for each in (*chain, base))
            raise file_error(file, f"makes a circle: {circle}. Remove one of these.", where)
        if base in bases:
            continue
        if len(bases) + len(chain) > MOST_BASES:
            raise file_error(file, f"leads to more than {MOST_BASES} bases. Join some.", where)
        content = read_json(base)
        _add_bases(bases, folder, (*chain, base), content)
        bases[base] = inheritable_keys(content, base, folder)


def _named_bases(file: Path, folder: Path, written: object) -> Iterator[tuple[str, Path]]:
    names = written if isinstance(written, list) else [] if written is None else [written]
    for number, name in enumerate(names):
        where = f"extends[{number}]" if names is written else "extends"
        if not (isinstance(name, str) and name.strip()):
            raise file_error(file, 'must be a path such as "base/shop.json", or a list.', where)
        path = Path(os.path.normpath(name.strip().replace("\\", "/")))
        if path.is_absolute() or path.parts[:1] == ("..",):
            message = (
                f"{name!r} is not inside configs/, where every such path starts. Move it there."
            )
            raise file_error(file, message, where)
        if not os.path.isfile(folder / path):  # noqa: PTH113 - Path's raises on a long name
            known = (str(each.relative_to(folder)) for each in folder.glob("*/*.json"))
            advice = did_you_mean(name[:200], known) or " The path starts at configs/."
            raise file_error(file, f"there is no file {name!r} in {folder}.{advice}", where)
        yield where, folder / path


def _merged(
    base: ConfigJson, over: ConfigJson, path: KeyPath, file: Path, key_files: dict[KeyPath, Path]
) -> ConfigJson:
    merged = dict(base)
    for key, value in over.items():
        at = (*path, key)
        if at == ("extends",):
            continue
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], value, at, file, key_files)
        else:
            for replaced in _paths_in(base.get(key), at):
                key_files.pop(replaced, None)
            key_files.update(dict.fromkeys(_paths_in(value, at), file))
            merged[key] = value
            if value is None:
                del merged[key]
        key_files[at] = file
    return merged


def _paths_in(value: object, path: KeyPath) -> Iterator[KeyPath]:
    for key, each in value.items() if isinstance(value, dict) else ():
        yield (*path, key)
        yield from _paths_in(each, (*path, key))
