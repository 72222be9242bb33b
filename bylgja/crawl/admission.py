"""Turns a run away if its source is retired, half-way through a `source` command, or renamed."""

from dataclasses import replace

from bylgja.config.inheritance import last_edited_at
from bylgja.config.source import Source
from bylgja.model.causes import failed
from bylgja.model.runs import Run, retired_in_words
from bylgja.store.store import Store


def refusal(store: Store, source: Source, run: Run) -> Run | None:
    """Return the run as ended if it may not start. Call this under the source's lock."""
    if pending := store.edits.pending(source.name):
        detail = f"`{pending.command}` did not finish, so nothing was crawled."
        return replace(failed(run, "config", detail), next_step=f"Run it again: {pending.command}")
    if source.is_retired:
        # A skipped run would go back into the queue, again and again.
        return replace(failed(run, "config", retired_in_words(source.name)), next_step=None)
    done = store.edits.last_renaming(source.name)
    if not done or (done.field and done.field not in source.field_names):
        return None
    # The run may have loaded its config before the rename, or be on a worker with an old copy.
    if (edited := last_edited_at(source.file)) and edited > done.at:
        return None
    detail = f"This config is older than the rename of {done.field or source.name} to {done.new}."
    step = f"Update the configs on this machine. To use {source.file.name} as it is, save it again."
    return replace(failed(run, "config", detail), next_step=step)
