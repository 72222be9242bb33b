"""The files and commands of "Many sources" work as written, in one workspace and in order."""

import json
import re
import shlex

from tests.support.home import ROOT
from tests.support.ports import free_port

PAGE = (ROOT / "docs/many-sources.md").read_text(encoding="utf-8")


def test_each_command_exits_as_the_page_says(home):
    home.env["BYLGJA_PRACTICE_PORT"] = str(free_port())
    home.cli("init", home.path)
    for name, text in re.findall(r"Save this as `(.+?)`:\s*```json\n(.*?)```", PAGE, re.DOTALL):
        (home.path / name).parent.mkdir(exist_ok=True)
        (home.path / name).write_text(text, encoding="utf-8")
    outputs = []
    for line in "".join(re.findall(r"```sh example\n(.*?)```", PAGE, re.DOTALL)).splitlines():
        code = re.search(r"# exits (\d)", line)
        words = shlex.split(line, comments=True)[1:]
        outputs.append(home.cli(*words, code=int(code[1]) if code else 0).stdout)
    assert json.loads(outputs[0])["fields"] == {
        "title": {"selector": "h1"},
        "price": {"selector": ".price", "type": "number", "required": True},
    }
    assert any("delete 5 records" in output for output in outputs)
    assert not home.records()
