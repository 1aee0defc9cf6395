import gzip

import pytest

from pytest_reproseed.browser.har import body_of

HEAD = b"HTTP/1.1 500 Oops\r\n"
PACKED = gzip.compress(b"disk full")


@pytest.mark.parametrize(
    ("rest", "body"),
    [
        (b"Content-Length: 9\r\n\r\ndisk full", b"disk full"),
        (b"Content-Length: 900000\r\n\r\ndisk", b"disk"),
        (b"Transfer-Encoding: chunked\r\n\r\n4\r\ndisk\r\n5\r\n full\r\n0\r\n\r\n", b"disk full"),
        (b"Transfer-Encoding: chunked\r\n\r\n4\r\ndisk\r\nff\r\n fu", b"disk fu"),
        (b"Content-Encoding: gzip\r\nContent-Length: 99\r\n\r\n" + PACKED[:-8], b"disk full"),
        (b"Content-Encoding: gzip\r\nContent-Length: 3\r\n\r\nnot", b""),
        (b"Content-Encoding: br\r\nContent-Length: 3\r\n\r\nabc", b""),
        (b"X: y\r\n" * 200, b""),
    ],
    ids=["whole", "cut", "chunked", "chunked and cut", "gzip and cut", "bad gzip", "brotli", "many headers"],
)
def test_an_error_reply_is_read_as_far_as_it_goes(rest, body):
    assert body_of(HEAD + rest) == body
