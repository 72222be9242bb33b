"""A real `serve` process, with a crawl that is held half-way."""

import json
import signal
import subprocess
import sys
import threading

import anyio
import pytest
from mcp import Client, StdioServerParameters

from bylgja.data.runs import list_runs
from tests.support.home import ROOT, wait_until
from tests.support.processes import children_of, is_alive
from tests.support.shop import Shop


@pytest.fixture
def gate(site, home):
    """The shop's last page answers once this is set."""
    shop, gate = Shop(site, home), threading.Event()
    site["/p/10"] = lambda _: gate.wait(120) and shop.detail(10)
    gate.stored = lambda: wait_until(lambda: len(shop.records()) == 9, 120)
    yield gate
    gate.set()


def test_the_sdks_client_drives_every_tool_while_a_crawl_is_writing(home, site, gate):
    args = [str(ROOT / "crawler.py"), "--home", str(home.path), "serve", "--allow-crawl"]
    results, progress = {}, []

    async def note(*step):
        progress.append(step)

    async def drive():
        async with Client(StdioServerParameters(command=sys.executable, args=args)) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments, progress_callback=note)
                assert not result.is_error, result.content
                results[name] = result.structured_content

            async with anyio.create_task_group() as group:
                group.start_soon(lambda: call("crawl", source="shop"))
                await anyio.to_thread.run_sync(gate.stored)
                for name in ("search", "list_sources", "stats", "health", "list_runs"):
                    await call(name)
                for name in ("alerts", "deliveries", "schedules", "urls", "tags"):
                    await call(f"list_{name}")
                await call("summary")
                await call("list_changes", after=0)
                await call("get_record", source="shop", key=site.url("/p/1"))
                await call("preview", source="shop", url=site.url("/p/2"))
                assert "crawl" not in results
                gate.set()
            await call("plan_undo", run_id=results["crawl"]["runs"][0]["run_id"])
            assert {tool.name for tool in (await client.list_tools()).tools} == results.keys()
            refused = await client.call_tool("preview", {"source": "shap"})
            assert refused.is_error and "Did you mean 'shop'" in refused.content[0].text

    anyio.run(drive)
    assert len(results["search"]["records"]) == len(results["list_changes"]["changes"]) == 9
    for name in ("list_sources", "stats"):
        assert results[name]["sources"][0]["records"] == 9
    assert results["health"]["sources"][0]["source"] == "shop"
    assert results["list_runs"]["runs"][0]["status"] == "running"
    assert results["get_record"]["record"]["price"] == 11
    assert results["preview"]["records"][0]["fields"]["price"]["value"] == 12
    assert results["crawl"]["runs"][0]["records_added"] == 10
    assert progress[-1][2] == "shop: 10 records"


@pytest.mark.parametrize(
    ("ending", "stopped_by"),
    [(None, "signal"), (signal.SIGTERM, "signal"), (signal.SIGKILL, "crash")],
    ids=["stdin closes", "SIGTERM", "SIGKILL"],
)
def test_a_crawl_ends_with_the_server_and_keeps_what_it_had(home, gate, ending, stopped_by):
    server = home.start("serve", "--allow-crawl", stdin=subprocess.PIPE)

    def send(method, params, **rest):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **rest}
        print(json.dumps(message), file=server.stdin, flush=True)

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    send("initialize", hello | {"clientInfo": {"name": "test", "version": "1"}}, id=1)
    assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "bylgja"
    send("notifications/initialized", {})
    send("tools/call", {"name": "crawl", "arguments": {"source": "shop"}}, id=2)
    gate.stored()
    [task] = children_of(server.pid)
    started = [task, *children_of(task)]
    if ending:
        server.send_signal(ending)
        server.wait(60)
    stdout, stderr = server.communicate(timeout=60)

    wait_until(lambda: not any(map(is_alive, started)))
    assert all(json.loads(line)["jsonrpc"] for line in stdout.splitlines())
    assert "Traceback" not in stderr
    [run] = list_runs(home.workspace)
    assert (run.stopped_by, run.records_added) == (stopped_by, 9)
