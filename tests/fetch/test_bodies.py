import gzip
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.model.compression import CHUNK_BYTES, TruncatedBodyError, read_body

BODIES = st.builds(
    lambda piece, times: piece * times, st.binary(min_size=1), st.integers(1, 20_000)
)


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@given(st.lists(BODIES, min_size=1, max_size=3), st.integers(1, 300))
def test_gzip_members_inflate_alike_however_they_are_chunked(members, size):
    sent = b"".join(map(gzip.compress, members))
    assert read_body(pieces(sent, size), "gzip", 10**8) == b"".join(members)


@given(BODIES, st.sampled_from([("gzip", 31), ("deflate", 15), ("deflate", -15)]), st.data())
def test_a_stream_cut_anywhere_is_noticed(body, coding, data):
    sent = zlib.compress(body, wbits=coding[1])
    assert read_body([sent], coding[0], 10**8) == body
    with pytest.raises(TruncatedBodyError):
        read_body([sent[: data.draw(st.integers(1, len(sent) - 1))]], coding[0], 10**8)


@given(st.lists(st.binary()), st.sampled_from(["gzip", "deflate", "gzip, deflate"]))
def test_garbage_gives_bytes_within_the_cap_or_the_one_error(chunks, coding):
    with suppress(TruncatedBodyError):
        assert len(read_body([b"\x1f\x8b", *chunks], coding, 10)) <= 10 + CHUNK_BYTES


def test_an_endless_stream_that_inflates_to_nothing_ends():
    with pytest.raises(TruncatedBodyError):
        read_body(iter(lambda: gzip.compress(b"") * 100, None), "gzip", 1000)
