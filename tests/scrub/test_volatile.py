import pytest

from pytest_reproseed.scrub.volatile import (
    fingerprint,
    is_volatile_part,
    looks_like_id,
    mask_python_failure,
    mask_tokens_and_times,
    normalize,
    portable,
    steady,
)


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
        ("2024-01-02 03:04:05,678 ERROR", "2024-01-02 03:04:09,001 ERROR"),
        ("at Tue Jan 02 2024 03:04:05 GMT+0100 (Central European Time)", "at Wed, 12 Nov 2025 13:14:00 GMT"),
        ("GET /orders/17.json", "GET /orders/18.json"),
        ("since 1700000000", "since 1800000000123"),
        ("<Cart at 0x7f00aa11>", "<Cart at 0x55ffee0012>"),
        ("app.js:10:4", "app.js:212:18"),
        ("at pay (http://localhost:1/app.js?v=3:10:4)", "at pay (http://localhost:2/app.js?v=4:9:1)"),
        ("main.3f2a1b9c.js:1:400", "main.aa01bc77.js:1:512"),
        ("index-BxKwaZ_q.js:1:400", "index-c9qLm2Aa.js:1:512"),
        ("http://127.0.0.1:4010/checkout:12:5", "http://127.0.0.1:80/checkout:14:9"),
        ("/orders/17:12:5", "/orders/18:14:9"),
        ("app.js:10", "app.js:11"),
        ("ECONNREFUSED 127.0.0.1:4010", "ECONNREFUSED 127.0.0.1:4011"),
        ("No reply from http://localhost:4010.", "No reply from http://localhost:5011."),
        ("http://shop.localhost:4010/a", "http://shop.localhost:4011/a"),
        ("?next=http%3A%2F%2Flocalhost%3A4010%2F", "?next=http%3A%2F%2Flocalhost%3A4011%2F"),
        ("req_123e4567-e89b-12d3-a456-426614174000", "req_00000000-aaaa-4bbb-8ccc-000000000000"),
        (r'"failed\n1773000500123"', r'"failed\n1773000999999"'),
        ("job_1773000500.25", "job_1773000999.5"),
        ("actual=2024-01-02T03:04:05Z", "actual=2025-01-02T03:04:06Z"),
        ("/users/507f1f77bcf86cd799439011/cart", "/users/<*>/cart"),
        ("(/a?requestId=x1), then", "(/a), then"),
    ],
)
def test_what_differs_from_run_to_run_is_masked(one, another):
    assert normalize(one) == normalize(another)


@pytest.mark.parametrize(
    ("one", "another"),
    [
        ("actual=2", "actual=3"),
        ("404 from GET /orders/17", "500 from GET /orders/17"),
        ("/404", "/500"),
        ("2024-01-02 03:04:05,2", "2024-01-02 03:04:05,3"),
        ("/error/404", "/error/500"),
        ("actual=1500000000", "actual=1600000000"),
        ("actual=\"'1500000000000'\"", "actual=\"'1600000000000'\""),
        ("You owe $1500000000", "You owe $1600000000"),
        ("{'grand_total': 1500000000}", "{'grand_total': 1600000000}"),
        ("Total: 987654", "Total: 987655"),
        ("ratio 0.1500000000", "ratio 0.1600000000"),
        ("/shop?t=shirts", "/shop?t=shoes"),
        ("page-checkout.js:1:2", "page-payments.js:1:2"),
        ("opens at 10:30:00", "opens at 11:30:00"),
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


@pytest.mark.parametrize(
    ("raw", "normal"),
    [
        ("http://127.0.0.1:61550/checkout", "/checkout"),
        ("http://127.0.0.1:61550", "<LOCAL_ORIGIN>"),
        ("/cart?nonce=1773000500&_t=9911&page=2", "/cart?page=2"),
        ("550e8400-e29b-41d4-a716-446655440000", "<UUID>"),
        ("/orders/987654/items/321", "/orders/<ID>/items/<ID>"),
        ("2026-11-10T22:04:10.123Z", "<TIMESTAMP>"),
        ("1773000500123 1773000500", "<EPOCH> <EPOCH>"),
        ("0x7fff5fbff8c0", "<ADDR>"),
        ("bundle.js:142:29", "bundle.js:<LINE>:<COL>"),
    ],
)
def test_the_masks_keep_their_spelling_since_filed_issues_depend_on_it(raw, normal):
    assert normalize(raw) == normal == normalize(normal)


BUG = {"route": "/orders/17", "type_": "DUPLICATE", "message": "actual=2, expect=1", "seam": "#save"}


@pytest.mark.parametrize("part", BUG)
def test_each_part_counts_in_the_fingerprint(part):
    assert fingerprint(**BUG) != fingerprint(**BUG | {part: "else"})


def test_the_fingerprint_is_the_same_on_another_day():
    assert fingerprint(**BUG) == fingerprint(**BUG | {"route": "/orders/18"})


@pytest.mark.parametrize(
    ("mask", "text", "masked"),
    [
        (
            portable,
            "localhost:8123 <A at 0x7f00aa11> Timeout 50ms",
            "localhost:<port> <A at <address>> Timeout <timeout>",
        ),
        (portable, "0xFF0000 at 10:31", "0xFF0000 at 10:31"),
        (mask_tokens_and_times, "3 saved at 9:05:59.25 by aGVsbG8gd29ybGQgYWdhaW4=", "3 saved at * by *"),
        (mask_python_failure, "pid 12 in /tmp/tmpab12cd34: {'b', 'a'}", "pid <pid> in <tmp>: {'a', 'b'}"),
        (steady, "AssertionError: assert 1\n  == 2", "assert 1 == 2"),
    ],
)
def test_each_mask_hides_what_changes_and_keeps_the_values(mask, text, masked):
    assert mask(text) == masked


@pytest.mark.parametrize("is_volatile", [looks_like_id, is_volatile_part])
def test_a_random_word_is_told_from_a_name(is_volatile):
    assert is_volatile("k3J9x0Qw7Lm2Zp5Rt8Vb1")
    assert not is_volatile("recommendations")
