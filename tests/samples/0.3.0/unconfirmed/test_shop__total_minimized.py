# Written by pytest-reproseed from "test_shop.py::test_total". Checksum 5396523cba8e.
"""Fails with AssertionError (statement="assert cart.total() == 45", actual=50,
expected=45)

It also fails without the lines marked "not needed to fail", but a correct app may
need them.

The test fails as the original does, but it was not seen to pass, so no action was
deleted.

Control: none. This test was not seen to pass. That takes a build without the bug: an
older revision, the fix, or --reproseed-control.

Fingerprint: d0251e05c1e2eb7ad8b646a0fc71e80479b69bde9c057793487358635f81494c
"""

from shop import Cart


def test_total():
    cart = Cart()
    cart.add(50)
    cart.coupon(10)  # not needed to fail
    cart.note = "Ring twice"  # not needed to fail
    assert cart.total() == 45
