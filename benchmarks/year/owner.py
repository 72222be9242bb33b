"""The scripted owner, who does only what an alert's next step says."""

import re
import shlex
from collections.abc import Callable

from benchmarks.year.machine import Finished
from benchmarks.year.mail import Notice
from benchmarks.year.sources import Source

_COMMAND = re.compile(r"\bbylgja (.+?)(?:\.(?: |$)|$)", re.M)


def follow(notice: Notice, source: Source, run: Callable[..., Finished]) -> str | None:
    """Run the step's commands in order, until a crawl is good. Return how the config was mended.

    The owner can look at the site, so knows whether "the loss is real" and `--accept` applies.
    """
    event, mended = source.site.event, None
    for words in map(shlex.split, _COMMAND.findall(notice.next_step)):
        if "URL" in words or ("--accept" in words and not _site_is_right(source)):
            continue
        code, output = run(*words)
        if "repair" in words:
            apply = [each for each in _COMMAND.findall(output) if "--apply" in each]
            if code or not apply:
                continue
            run(*shlex.split(apply[-1]))
            mended, words = "by repair", _crawl(source)
            code, _ = run(*words)
        if "crawl" in words and code == 0:
            return mended
    # Each step that is about selectors names the file, and the owner writes them if repair cannot.
    is_settled = not (event and event.is_fault) or (event.design and event.share == 1)
    if source.file.name in notice.next_step and is_settled and not source.reads_the_truth():
        source.site.design = (event and event.design) or source.site.design
        source.write_config()
        run(*_crawl(source))
        return "by hand"
    return mended


def _site_is_right(source: Source) -> bool:
    event = source.site.event
    return not (event and event.is_fault) and source.reads_the_truth()


def _crawl(source: Source) -> list[str]:
    return ["crawl", "--source", source.name]
