"""Ends a run: decides whether it may remove records, and gives it its final status."""

from dataclasses import replace

from bylgja.crawl.stages import Stages
from bylgja.crawl.verdict import finished_run, status_of
from bylgja.model.runs import Run, Stop


class Conclusion:
    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self._job, self._stats, self._removals = stages.job, stages.stats, stages.removals

    def check_excluded(self) -> None:
        """Only a run that has seen every item knows that no other item gives such a record."""
        if further := self._stages.further:
            tested = further.filter.tested_names if further.filter else ()
            excluded = self._stages.exclusions.conclude(further.filled_for_filter, tested)
            if self._is_complete or (self._job.is_library and self._stages.is_finished):
                self._removals.add_excluded(excluded)

    @property
    def may_check_unlisted(self) -> bool:
        """Whether the run was so complete and sound that an unlisted record may have gone."""
        stages = self._stages
        has_unidentified = stages.pipeline.has_unidentified or stages.quarantine.has_unidentified
        return self._is_complete and self._may_remove and not (self._has_failed or has_unidentified)

    def finish(self, run: Run, reached_limit: bool) -> Run:
        """Apply the removals and return the finished run. The caller commits them together."""
        stopped_by = "max_items" if reached_limit else self._stopped_by()
        self._removals.apply(
            self._stages.pipeline.gone,
            may_remove=self._may_remove and stopped_by != "signal",
            is_sample=bool(stopped_by) or self._job.is_library or self._has_failed,
        )
        self._stats.warnings += self._stages.fetcher.warnings
        is_complete = self._is_complete and stopped_by is None
        run = replace(run, stopped_by=stopped_by, complete=is_complete)
        run = finished_run(run, self._stats, self._job)
        if stopped_by in ("timeout", "signal"):
            self._stages.checkpoint.set_resume_point(self._stages.resume_point())
        else:
            self._stages.checkpoint.end_pass(run)
        return run

    def _stopped_by(self) -> Stop | None:
        is_asking = self._stages.downloader.pending or self._stages.unlisted.is_asking
        if not self._stages.is_finished or is_asking or self._stats.error_kinds["stuck"]:
            return self._stages.stopper.reason
        return "max_pages" if self._stages.paginator.hit_max_pages else None

    @property
    def _is_complete(self) -> bool:
        return self._stages.is_finished and self._stages.paginator.saw_whole_listing

    @property
    def _may_remove(self) -> bool:
        """A run that stored nothing may remove records only if it had no errors and held none."""
        had_trouble = self._stats.errors or self._stats.held
        return self._job.run_request.mode != "shallow" and not (self._has_failed and had_trouble)

    @property
    def _has_failed(self) -> bool:
        return status_of(self._job.run, self._stats, self._job.source) == "failed"
