"""Tells a monitor such as Healthchecks how a schedule's runs go. The URL is a secret."""

import threading
import time
from collections.abc import Mapping
from typing import Literal

from bylgja.config.variables import fill_variables

Event = Literal["start", "success", "fail"]

TIMEOUT_SECONDS = 5.0


def ping_address(written: str, variables: Mapping[str, str]) -> str:
    """The URL with its variables filled in. Raises ValueError with the fix."""
    filled = fill_variables({"request": written}, variables)
    if filled.faults:
        raise ValueError(filled.faults[0][1])
    url: str = filled.document["request"]
    if not url.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://. Check the variable in it.")
    return url


def ping(url: str, event: Event) -> str | None:
    """Why the ping did not arrive, in words that leave the URL out; None if it did."""
    import requests

    address, mark, query = url.partition("#")[0].partition("?")
    if event != "success":
        address = f"{address.rstrip('/')}/{event}"
    outcome: list[str | None] = []

    def send() -> None:
        try:
            with requests.get(
                address + mark + query, timeout=TIMEOUT_SECONDS, stream=True
            ) as reply:
                outcome.append(None if reply.ok else f"HTTP {reply.status_code}")
        except Exception as error:  # whatever it is, it must not fail the run
            outcome.append(type(error).__name__)

    # requests bounds only silence, so a slow name lookup or a dripping reply is left behind.
    threading.Thread(target=send, daemon=True).start()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not outcome and time.monotonic() < deadline:
        time.sleep(0.01)
    return outcome[0] if outcome else "no answer in time"
