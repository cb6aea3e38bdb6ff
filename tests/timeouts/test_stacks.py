"""A timeout's stacks lead with the user's frames."""

import pytest

pytestmark = pytest.mark.interpreter

WAITS = """
    import asyncio
    async def stuck_here(): await asyncio.Event().wait()
    def test_waits(): asyncio.run(stuck_here())
"""


def test_the_libraries_frames_are_folded_down_to_the_innermost(project):
    out = project.tests(WAITS).run("--timeout=1").expect("1 failed", " frames in asyncio\n").out
    assert ("in run_forever" in out, "in select" in out, "in stuck_here" in out) == (
        False,
        True,
        True,
    )


def test_full_trace_unfolds_them(project):
    project.tests(WAITS).run("--timeout=1", "--full-trace").expect("1 failed", "in run_forever")


def test_a_coroutine_is_found_whatever_schedules_it(project):
    project.tests("""
        import types
        @types.coroutine
        def pause(): yield
        async def inner(): await pause()
        async def outer(): await inner()
        def test_own_loop():
            (task := outer()).send(None); hang()
    """)
    out = project.run("--timeout=1").expect("1 failed", "Task 'outer'", "in inner").out
    assert "Task 'inner'" not in out
