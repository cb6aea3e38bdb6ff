import functools

import pytest

PRICES = {"tea": 3}


class Cart:
    """Has one of each kind of statement around it."""

    items = ("tea",)

    @functools.cached_property
    def total(self):
        return sum(PRICES[item] for item in self.items)


@pytest.fixture(scope="module")
def cart():
    return Cart()


def test_passes(cart):
    assert cart.total == 3


def test_fails(cart):
    assert cart.total == 4
