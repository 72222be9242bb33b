import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need_program


def test_bash_completes_commands_and_sources(home):
    home.config("shop", {})
    script = """
        eval "$(bylgja completion bash)"
        COMP_WORDS=(bylgja vali) COMP_CWORD=1; _bylgja_completion bylgja
        COMP_WORDS=(bylgja stats --source s) COMP_CWORD=3; _bylgja_completion bylgja
        echo "${COMPREPLY[@]}"
    """
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    words = subprocess.check_output([need_program("bash"), "-c", script], cwd=home.path, env=env)
    assert words.split() == [b"validate", b"shop"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_own_script(home, shell):
    assert f"_BYLGJA_COMPLETE={shell}_complete" in home.cli("completion", shell).stdout
