#!/usr/bin/env python3
"""Runs bylgja from a checkout, in the environment that `make install` made if there is one."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    if not all(map(find_spec, ("click", "ada_url", "crontab"))):
        venv = here / ".venv"
        if Path(sys.prefix) == venv or not (venv / "bin/python").exists():
            sys.exit(f"bylgja's libraries are not installed. Run `make install` in {here}")
        os.execv(venv / "bin/python", [str(venv / "bin/python"), *sys.argv])

    from bylgja.cli.main import main

    main(fallback_home=here)
