"""Health in Prometheus's text format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from bylgja.model.health import STATES, Check, Health
from bylgja.model.text import one_line

Sample = tuple[Mapping[str, str], float]


def prometheus_text(sources: Sequence[Health], checks: Sequence[Check], now: datetime) -> str:
    families: dict[str, tuple[str, Iterable[Sample]]] = {
        "source_up": (
            "0 if the source is failing, stuck or overdue, else 1.",
            (({"source": each.source}, int(not each.is_bad)) for each in sources),
        ),
        "source_state": (
            "1 for the state that the source is in.",
            (
                ({"source": each.source, "state": state}, int(each.state == state))
                for each in sources
                for state in STATES
            ),
        ),
        "source_cause": (
            "1 for the cause of the source's trouble.",
            (({"source": each.source, "cause": each.cause}, 1) for each in sources if each.cause),
        ),
        "source_last_success_timestamp_seconds": (
            "When its last successful run ended.",
            _times((each.source, each.last_success_at) for each in sources),
        ),
        "source_next_run_timestamp_seconds": (
            "When its next scheduled run is due.",
            _times((each.source, each.next_run_at) for each in sources),
        ),
        "system_ok": (
            "1 if this check of the machine found nothing, else 0.",
            (({"check": each.check}, int(each.state == "ok")) for each in checks),
        ),
        "health_timestamp_seconds": ("When these were measured.", [({}, int(now.timestamp()))]),
    }
    return "".join(
        f"{line}\n" for name, family in families.items() for line in _lines(name, *family)
    )


def _times(pairs: Iterable[tuple[str, datetime | None]]) -> Iterator[Sample]:
    return (({"source": source}, int(at.timestamp())) for source, at in pairs if at)


def _lines(name: str, meaning: str, samples: Iterable[Sample]) -> Iterator[str]:
    yield f"# HELP bylgja_{name} {meaning}"
    yield f"# TYPE bylgja_{name} gauge"
    for labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        yield f"bylgja_{name}{{{pairs}}} {value}" if pairs else f"bylgja_{name} {value}"


def _escaped(text: str) -> str:
    return one_line(text).replace("\\", "\\\\").replace('"', '\\"')
