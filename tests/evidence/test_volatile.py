import pytest

from pytest_reproseed.evidence.volatile import fingerprint, normalize


@pytest.mark.parametrize(
    ("one", "another"),
    [
        ("GET http://127.0.0.1:4010/cart", "GET http://localhost:53211/cart"),
        ("refused by ws://[::1]:80", "refused by ws://127.0.0.1:9"),
        ("/orders/17/items/3", "/orders/9001/items/12"),
        ("/v2/17", "/v2/18"),
        ("url=/orders/17, actual=2", "url=/orders/18, actual=2"),
        ("(at /orders/17)", "(at /orders/18)"),
        ("No page at /orders/17.", "No page at /orders/18."),
        ("/a?_=1&q=x", "/a?q=x&nonce=zz"),
        ("/a?ts=1&cb=2", "/a"),
        ("id 123e4567-e89b-12d3-a456-426614174000", "id 00000000-AAAA-4bbb-8ccc-000000000000"),
        ("at 2024-01-02T03:04:05.678Z", "at 2025-11-12 13:14+02:00"),
        ("since 1700000000", "since 1800000000123"),
        ("<Cart at 0x7f00aa11>", "<Cart at 0x55ffee0012>"),
        ("app.js:10:4", "app.js:212:18"),
    ],
)
def test_what_differs_from_run_to_run_is_masked(one, another):
    assert normalize(one) == normalize(another)


@pytest.mark.parametrize(
    ("one", "another"),
    [
        ("actual=2", "actual=3"),
        ("page 3/4", "page 3/5"),
        ("page 13/4", "page 13/5"),
        ("due 01/02/2024", "due 01/03/2024"),
        ("/search?q=alpha", "/search?q=beta"),
        ("/a?sort=1", "/a?sort=2"),
        ("/v1/cart", "/v2/cart"),
        ("/api/1.5/cart", "/api/2.5/cart"),
        ("/orders/17", "/orders/17/18"),
        ("http://localhost.invalid/a", "http://localhost/a"),
        ("url=/a?t=1, actual=2", "url=/a?t=1, actual=3"),
    ],
)
def test_what_tells_two_bugs_apart_is_kept(one, another):
    assert normalize(one) != normalize(another)


BUG = {"route": "/orders/17", "type_": "DUPLICATE", "message": "actual=2, expect=1", "seam": "#save"}


@pytest.mark.parametrize("part", BUG)
def test_each_part_counts_in_the_fingerprint(part):
    assert fingerprint(**BUG) != fingerprint(**BUG | {part: "else"})


def test_the_fingerprint_is_the_same_on_another_day():
    assert fingerprint(**BUG) == fingerprint(**BUG | {"route": "/orders/18"})
