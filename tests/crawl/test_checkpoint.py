import pytest

from bylgja.crawl.checkpoint import Checkpoint
from bylgja.crawl.job import Job
from bylgja.crawl.sources import checked_source
from bylgja.model.errors import StorageError
from bylgja.model.extraction import Step
from bylgja.model.fetching import Request
from bylgja.model.runs import Run, RunRequest
from bylgja.store.store import open_store


def test_a_failed_page_is_still_saved_after_a_commit_that_was_rolled_back(shop, home):
    request, url = RunRequest("shop"), "http://127.0.0.1/list"
    job = Job(checked_source(home.workspace, "shop"), request, Run.begin(request, None))
    with open_store(home.workspace) as store:
        checkpoint = Checkpoint(job, store, bool)
        checkpoint.add_failure(Step(0, Request(url)))
        with pytest.raises(StorageError), store.transaction():
            checkpoint.save()
            raise StorageError("The disk is full.")
        checkpoint.save()

        assert not checkpoint.is_dirty
        assert [step.request.url for step in Checkpoint(job, store, bool).failed_steps()] == [url]
