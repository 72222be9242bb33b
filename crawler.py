#!/usr/bin/env python3
"""Runs bylgja from a checkout, in the environment that `make install` made if there is one."""

import os
import sys
from importlib.util import find_spec

if __name__ == "__main__":
    # pathlib would add a megabyte to each of the wakes that cron starts together.
    here = os.path.dirname(os.path.realpath(__file__))  # noqa: PTH120
    if not all(map(find_spec, ("click", "ada_url", "crontab"))):
        from pathlib import Path

        venv = Path(here, ".venv")
        if Path(sys.prefix) == venv or not (venv / "bin/python").exists():
            sys.exit(f"bylgja's libraries are not installed. Run `make install` in {here}")
        os.execv(venv / "bin/python", [str(venv / "bin/python"), *sys.argv])

    from bylgja.cli.main import main

    main(fallback_home=here)
