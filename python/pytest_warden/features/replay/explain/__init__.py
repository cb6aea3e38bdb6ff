"""``pytest-warden explain``: finding out why a test fails, by running it in many ways."""
