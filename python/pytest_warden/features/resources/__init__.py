"""Scheduling tests by the counted resources and the cores that they need."""

from pytest_warden.config.feature import Feature, Option

FEATURE = Feature(
    options=(
        Option(
            "warden-resource",
            "NAME=CAPACITY",
            "A counted resource for warden_resource marks, such as gpu=4. Repeat it for more.",
            is_repeatable=True,
        ),
    ),
    markers=(
        "warden_cpus(count): under --warden, this test keeps that many workers' slots.",
        "warden_resource(name, amount=1): under --warden, this test holds that much of a resource.",
    ),
    # A mark that names no declared resource must be an error.
    is_always_on=True,
)
