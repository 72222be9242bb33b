"""The `repair` command."""

import json
import sys
from typing import TYPE_CHECKING

import click

from bylgja.cli.options import current_workspace, json_option, source_name_option
from bylgja.cli.output import show, show_json, show_table
from bylgja.model.text import count_of
from bylgja.practice.serving import practice_site_for_source

if TYPE_CHECKING:
    from bylgja.authoring.repair.command import Repair
    from bylgja.authoring.repair.outcomes import Proposal


@click.command("repair")
@source_name_option("--source", required=True, help="The source to repair.")
@click.option("--apply", is_flag=True, help="Write the new selectors, and keep a copy of the file.")
@json_option
def repair_command(source: str, apply: bool, as_json: bool) -> None:
    """Find new selectors after a redesign.

    Looks for the stored values in a few of today's pages, and shows the change to the config
    that brings them back. Where the evidence is weak or two candidates tie, it proposes nothing.
    Exits with 0 if nothing is broken or every problem has a proposal, 3 if only some have one,
    and 1 if none has.

    \b
    Examples:
      bylgja repair --source shop
      bylgja repair --source shop --apply && bylgja crawl --source shop
    """
    from bylgja.authoring.repair.command import repair

    with practice_site_for_source(current_workspace(), source) as workspace:
        result = repair(workspace, source, apply)
    if as_json:
        show_json(_repair_json(result))
    else:
        _show_repair(result)
    if result.doubts:
        sys.exit(3 if result.proposals else 1)


def _repair_json(result: "Repair") -> dict[str, object]:
    proposals = [
        {
            "where": proposal.where,
            "old": proposal.old,
            "new": proposal.new,
            "reproduced": proposal.reproduced,
            "sampled": proposal.sampled,
            "share": round(proposal.reproduced / proposal.sampled, 4),
        }
        for proposal in result.proposals
    ]
    return {
        "source": result.source,
        "file": result.file,
        "proposals": proposals,
        "unresolved": [{"where": each.where, "reason": each.reason} for each in result.doubts],
        "notes": result.notes,
        "diff": result.diff,
        "applied": result.backup is not None,
        "backup": result.backup,
        "requests": result.requests,
    }


def _show_repair(result: "Repair") -> None:
    if result.proposals:
        show_table(("Where", "Reproduces", "New"), map(_proposal_row, result.proposals))
        show()
        for line in result.diff.split("\n"):
            show(line.expandtabs(4))
        show()
    for doubt in result.doubts:
        show(f"No proposal for {doubt.where}: {doubt.reason}.")
    for note in result.notes:
        show(f"Note: {note}")
    if result.backup:
        show(f"Wrote {result.file}; the old one is {result.backup.name}.")
        show(f"Next: bylgja crawl --source {result.source}")
    elif result.proposals:
        show(f"Nothing was written. To write it: bylgja repair --source {result.source} --apply")
    elif not result.doubts:
        asked = count_of(result.requests, "request")
        show(f"Nothing to repair: the selectors of {result.source} still work ({asked}).")


def _proposal_row(proposal: "Proposal") -> tuple[str, str, str]:
    reproduced, sampled = proposal.reproduced, proposal.sampled
    share = f"{reproduced / sampled:.0%} ({reproduced} of {sampled})"
    return proposal.where, share, json.dumps(proposal.new, ensure_ascii=False)[1:-1]
