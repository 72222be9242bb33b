"""What a release offered to other programs is still there. Additions pass and removals fail."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.releases import declared, observed
from tests.support.home import ROOT
from tests.support.ports import free_port
from tests.support.redis_server import redis_server
from tests.support.servers import mongodb_server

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


def test_mcp_tools_with_their_arguments_and_answers(home, site):
    with declared.mcp_session(home) as ask:
        assert_kept("tools", declared.tool_facts(ask))
        assert_kept("tool-answers", observed.tool_answers(home, site, ask))


def test_exit_codes_and_json_keys_of_commands(home, site):
    assert_kept("command-answers", observed.command_answers(home, site))


def test_statuses_and_json_keys_of_the_api(home, site):
    assert_kept("api-answers", observed.api_answers(home, site))


def test_json_keys_of_the_queue(home, site):
    with redis_server(free_port()) as broker:
        assert_kept("queue-answers", observed.queue_answers(home, site, broker))


def test_json_keys_of_a_copy_to_postgresql(home, site, postgres):
    assert_kept("postgresql-answers", observed.postgresql_answers(home, site, postgres))


def test_json_keys_of_an_export_to_mongodb(home, site):
    with mongodb_server() as url:
        assert_kept("mongodb-answers", observed.mongodb_answers(home, site, url))


def test_every_released_command_with_json_has_its_answer_recorded():
    for file in FOLDER.glob("*/commands.txt"):
        commands = re.findall(r"(?m)^bylgja (.+) --json: takes no value$", file.read_text())
        answers = "".join(each.read_text() for each in file.parent.glob("*-answers.txt"))
        assert commands
        assert [name for name in commands if not re.search(rf"(?m)^{name}\b.*: \$", answers)] == []


def test_a_lost_fact_fails_and_a_new_one_passes():
    facts = set(declared.command_facts())
    assert_kept("commands", {*facts, "bylgja something-new"})
    with pytest.raises(AssertionError, match="bylgja crawl -n: takes a value"):
        assert_kept("commands", facts - {"bylgja crawl -n: takes a value"})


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
