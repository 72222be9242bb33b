"""Installs bylgja outside the checkout, with no network, and uses it there."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from bylgja import __version__
from tests.support.home import ROOT
from tests.support.needs import need_program
from tests.support.ports import free_port


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(programs, *arguments):
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    pip = (programs / "python", "-m", "pip", "install", "--ignore-installed", "--no-cache-dir")
    run(*pip, *offline, *arguments, cwd=programs)


def files_in(folder):
    return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    shutil.copytree(ROOT / "bylgja", folder / "bylgja", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "crawler.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def programs(tmp_path):
    """The `bin` of a new environment that sees this one's libraries, but not its bylgja."""
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = tmp_path.glob("venv/lib/python*/site-packages")
    # Python does not read the .pth files of a folder named in one, so the checkout stays unseen.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return tmp_path / "venv/bin"


def test_an_install_from_a_git_url_has_the_command_and_every_file(project, programs):
    git = (need_program("git"), "-c", "user.name=test", "-c", "user.email=test@example.org")
    for arguments in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "Copy")):
        run(*git, *arguments, cwd=project)
    install(programs, "--no-compile", f"git+{project.as_uri()}")

    [installed] = programs.parent.glob("lib/python*/site-packages/bylgja")
    assert files_in(installed) == files_in(project / "bylgja")
    assert __version__ in run(programs / "bylgja", "--version", cwd=programs)


def test_an_installed_wheel_makes_a_workspace_and_crawls_it(tmp_path, project, programs):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=project)
    install(programs, *project.glob("dist/*.whl"))
    shutil.rmtree(project)
    env = {**os.environ, "PYTHONPATH": "", "BYLGJA_PRACTICE_PORT": str(free_port())}
    home = tmp_path / "my scrapers"
    home.mkdir()

    place = run(programs / "python", "-c", "import bylgja; print(bylgja.__file__)", cwd=home)
    run(programs / "bylgja", "init", cwd=home, env=env)
    runs = run(programs / "bylgja", "crawl", "--source", "all", "--json", cwd=home, env=env)

    assert Path(place).is_relative_to(programs.parent)
    added = {each["source"]: each["records_added"] for each in json.loads(runs)}
    assert added == {"inside_travel": 48, "jobs": 24, "shop": 36}
