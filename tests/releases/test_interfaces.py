"""What a release offered to other programs is still there. Additions pass and removals fail."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.releases import declared
from tests.support.home import ROOT

FOLDER = Path(__file__).parent / "interfaces"


def assert_kept(name, facts):
    recorded = sorted(FOLDER.glob(f"*/{name}.txt"))
    assert recorded
    facts = set(facts)
    for file in recorded:
        lost = [line for line in file.read_text(encoding="utf-8").splitlines() if line not in facts]
        assert not lost, f"{file.parent.name} offered these:\n" + "\n".join(lost)


def test_commands_and_flags():
    assert_kept("commands", declared.command_facts())


def test_config_and_schedule_keys():
    assert_kept("config", declared.config_facts())


def test_routes_and_their_parameters(home):
    assert_kept("routes", declared.route_facts(home))


def test_mcp_tools_and_their_arguments(home):
    with declared.mcp_session(home) as ask:
        assert_kept("tools", declared.tool_facts(ask))


def test_documented_tables_and_views(home, site):
    assert_kept("tables", declared.table_facts(home, site))


def test_the_entry_point_that_installed_scripts_import():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["scripts"]["bylgja"] == "bylgja.cli.main:main"
    script = "import sys; from bylgja.cli.main import main; sys.exit(main())"
    output = subprocess.check_output([sys.executable, "-c", script, "--version"], text=True)
    assert output.startswith("bylgja, version ")


def test_the_schema_is_where_configs_point_their_editors():
    schema = json.loads((ROOT / "bylgja/config/source.schema.json").read_bytes())
    assert "fields" in schema["properties"]
