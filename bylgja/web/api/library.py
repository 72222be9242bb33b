"""The API's operations on the URL library."""

from bylgja.library import urls
from bylgja.model.errors import UsageError
from bylgja.web.api.operations import Json, api, checked_body, json_page
from bylgja.web.api.schemas import named, page_of
from bylgja.web.context import must_be_public, workspace
from bylgja.web.parameters import QueryValues, parameters, window


@api.operation("GET /urls", page_of("Url"), query=parameters("tag", "limit", "offset"))
def list_urls(params: QueryValues) -> Json:
    """List the library's URLs, each with its route and last result."""
    found = urls.list_urls(workspace(), params["tag"], **window(params))
    return json_page((each.as_json() for each in found), params)


@api.operation("GET /urls/tags", page_of("Tag"), query=parameters("limit", "offset"))
def list_tags(params: QueryValues) -> Json:
    """List the library's tags, each with its number of URLs."""
    rows = [{"tag": tag, "urls": count} for tag, count in urls.list_tags(workspace()).items()]
    return json_page(rows[params["offset"] :], params)


@api.operation("POST /urls", named("AddedUrls"), body="NewUrls")
def add_urls() -> Json:
    """Add the valid URLs to the library and list the rest. It is an error if none is valid."""
    body = checked_body("NewUrls")
    tags = body.get("tags", ())
    result = urls.add_urls(workspace(), body["urls"], tags, public_only=must_be_public)
    if not (result.added or result.known):
        raise UsageError("\n".join(map(str, result.rejected)))
    rejected = [{"value": each.value, "message": each.message} for each in result.rejected]
    counts = {"added": result.added, "known": result.known, "repeated": result.repeated}
    return {**counts, "rejected": rejected}


@api.operation("DELETE /urls", named("ChangedUrls"), query=parameters("url", "tag"))
def remove_urls(params: QueryValues) -> Json:
    """Remove URLs from the library, by address or by tag. Their records are kept."""
    return {"count": urls.remove_urls(workspace(), params["url"], params["tag"])}


@api.operation("POST /urls/tag", named("ChangedUrls"), body="UrlTags")
def tag_urls() -> Json:
    """Add tags to URLs."""
    return {"count": urls.tag_urls(workspace(), **checked_body("UrlTags"))}


@api.operation("POST /urls/untag", named("ChangedUrls"), body="UrlTags")
def untag_urls() -> Json:
    """Remove tags from URLs."""
    return {"count": urls.untag_urls(workspace(), **checked_body("UrlTags"))}
