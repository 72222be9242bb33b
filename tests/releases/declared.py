"""Lists the interfaces that the installed version declares, as one fact a line.

Each fact is something that a user's program may rely on, so a later version may add facts but must
not lose one. That is why an optional key has a line of its own, and a required key has none.
"""

import json
import re
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from importlib.resources import files

import click

from bylgja.cli.root import root
from bylgja.web.app import create_app

API_KEY = "a-key-that-is-long-enough-for-the-tests"
DOCUMENTED_TABLES = ("records", "changes", "runs")


def command_facts(command=root, path="bylgja"):
    context = click.Context(command, help_option_names=["-h", "--help"])
    yield path
    positions = [each for each in command.params if isinstance(each, click.Argument)]
    for parameter in command.get_params(context):
        if parameter in positions:
            names = [f"argument {positions.index(parameter) + 1}"]
        elif parameter.hidden:  # only bylgja's own processes pass it
            continue
        else:
            names = parameter.opts + parameter.secondary_opts
        for name in names:
            yield from (f"{path} {name}: {fact}" for fact in parameter_facts(parameter))
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from command_facts(command.get_command(context, name), f"{path} {name}")


def parameter_facts(parameter):
    is_flag = getattr(parameter, "is_flag", False) or getattr(parameter, "count", False)
    yield "takes no value" if is_flag else "takes a value"
    if parameter.multiple or parameter.nargs == -1:
        yield "repeats"
    if not parameter.required:
        yield "optional"
    yield from (f"may be {choice}" for choice in getattr(parameter.type, "choices", ()))


def schema_facts(schema, path, document=None, followed=()):
    """Yield the keys, types and enum values that a JSON Schema allows.

    References are followed, so the facts do not depend on how the schema is arranged. A definition
    that contains itself is followed twice.
    """
    document = document or schema
    if not isinstance(schema, dict):
        return
    yield path
    if (reference := schema.get("$ref")) and followed.count(reference) < 2:
        target = document
        for step in reference.split("/")[1:]:
            target = target[step]
        yield from schema_facts(target, path, document, (*followed, reference))
    yield from (f"{path}: may be {value}" for value in allowed_values(schema))
    parts = [(path, part) for word in ("anyOf", "oneOf", "allOf") for part in schema.get(word, ())]
    parts += [(f"{path}[]", schema.get("items")), (f"{path}.*", schema.get("additionalProperties"))]
    parts += [(f"{path}.(key)", schema.get("propertyNames"))]
    for key, part in schema.get("properties", {}).items():
        parts.append((f"{path}.{key}", part))
        if key not in schema.get("required", ()):
            yield f"{path}.{key}: optional"
    for part_path, part in parts:
        if part:
            yield from schema_facts(part, part_path, document, followed)


def allowed_values(schema):
    values = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
    if values:
        return map(json.dumps, values)
    types = schema.get("type", [])
    types = [types] if isinstance(types, str) else types
    return [f"any {name}" for name in types + ["integer"] * ("number" in types)]


def config_facts():
    for name in ("source", "schedule"):
        # Looked up by name, because only the source schema's folder is public.
        [file] = files("bylgja").rglob(f"{name}.schema.json")
        yield from schema_facts(json.loads(file.read_bytes()), name)


def route_facts(home):
    home.env["BYLGJA_API_KEY"] = API_KEY
    app = create_app(lambda: home.workspace)
    for rule in app.url_map.iter_rules():
        path = re.sub("<.*?>", "*", rule.rule)
        yield from (f"{method} {path}" for method in rule.methods - {"HEAD", "OPTIONS"})
    reply = app.test_client().get(
        "/api/v1/openapi.json", headers={"Authorization": f"Bearer {API_KEY}"}
    )
    for path, operations in reply.json["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {re.sub('{.*?}', '*', path)}"
            yield from operation_facts(operation, route, reply.json)


def operation_facts(operation, route, document):
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "query":
            name = f"{route} ?{parameter['name']}"
            yield from schema_facts(parameter["schema"], name, document)
            if not parameter.get("required"):
                yield f"{name}: optional"
    for content in operation.get("requestBody", {}).get("content", {}).values():
        yield from schema_facts(content["schema"], f"{route} body", document)


@contextmanager
def mcp_session(home):
    """Start `serve`, and yield a function that sends it a request and returns the result."""
    server = home.start("serve", "--allow-crawl", stdin=subprocess.PIPE)

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    def ask(method, **params):
        send(id=1, method=method, params=params)
        for line in server.stdout:
            if "id" in (message := json.loads(line)):
                return message["result"]
        raise AssertionError(server.stderr.read())

    client = {"name": "test", "version": "1"}
    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    send(method="notifications/initialized")
    yield ask
    server.communicate(timeout=60)


def tool_facts(ask):
    for tool in ask("tools/list")["tools"]:
        yield from schema_facts(tool["inputSchema"], tool["name"])


def table_facts(home, site):
    """Crawl into a new database, and yield the columns of its public tables and views."""
    site["/"] = "<h1>Lamp</h1>"
    fields = {"Price": {"selector": "h1"}, "price": {"selector": "h1"}}
    for name in ("lamps", "runs"):  # the second is the name of a table
        home.config(name, {"sources": [{"url": site.url("/")}], "fields": fields})
        home.crawl(name)
    with closing(sqlite3.connect(home.path / "data" / "bylgja.db")) as db:
        for table in (*DOCUMENTED_TABLES, "lamps", "source_runs"):
            for [column] in db.execute("SELECT name FROM pragma_table_info(?)", (table,)):
                yield f"{table}.{column}"
