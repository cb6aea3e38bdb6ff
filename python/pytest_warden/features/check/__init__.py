"""``pytest-warden check``: the tests whose outcomes under warden are not plain pytest's."""
