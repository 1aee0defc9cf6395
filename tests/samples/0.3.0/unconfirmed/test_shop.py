
import pytest
from shop import Cart


@pytest.mark.reproseed
def test_total():
    cart = Cart()
    cart.add(50)
    cart.coupon(10)
    cart.note = "Ring twice"
    assert cart.total() == 45
