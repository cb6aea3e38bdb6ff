"""A test depends on work that an earlier test has done for it, and not on the rest of that test."""

import pytest

pytestmark = [pytest.mark.quick, pytest.mark.interpreter]

# Each keeps the result of `compute_NAME()`, and has a function `get` that returns it.
WAYS = {
    "connection": """
        class Database:
            is_open = False
            def connect(self): self.link = COMPUTE; self.is_open = True
        database = Database()
        def get():
            if not database.is_open: database.connect()
            return database.link
    """,
    "coroutine": """
        import asyncio
        class Client:
            token = None
            async def log_in(self):
                await asyncio.sleep(0)
                self.token = COMPUTE
        client = Client()
        def get(): return client.token or asyncio.run(client.log_in()) or client.token
    """,
    "argument": """
        MEMO = {}
        def find(memo):
            if 0 not in memo: memo[0] = COMPUTE
            return memo[0]
        def get(): return find(MEMO)
    """,
    "given": """
        VALUES = {}
        class Cache:
            def __init__(self, values): self.values = values
            def find(self):
                if 0 not in self.values: self.values[0] = COMPUTE
                return self.values[0]
        def get(): return Cache(VALUES).find()
    """,
    "of_class": """
        class Cache:
            kept = {}
            def __init__(self): pass
            def find(self):
                if 0 not in self.kept: self.kept[0] = COMPUTE
                return self.kept[0]
        def get(): return Cache().find()
    """,
    "private": """
        class Cache:
            __hidden = {}
            def __init__(self): pass
            def search(self): return self.__hidden.get(0) or self.__hidden.setdefault(0, COMPUTE)
        def get(): return Cache().search()
    """,
    "singleton": """
        class Single:
            only = None
            def __new__(cls):
                Single.only = Single.only or super().__new__(cls)
                return Single.only
            def __init__(self): pass
            def find(self):
                if not hasattr(self, "found"): self.found = COMPUTE
                return self.found
        def get(): return Single().find()
    """,
    "factory": """
        class Service:
            def __init__(self): self.loaded = None
            def load(self): self.loaded = COMPUTE
        service = None
        def the_service():
            global service
            service = service or Service()
            return service
        def get():
            it = the_service()
            return it.loaded or it.load() or it.loaded
    """,
    "shared_dict": """
        class Settings:
            state = {}
            def __init__(self):
                self.__dict__ = self.state
                if not self.state: self.setting = COMPUTE
        def get(): return Settings().setting
    """,
    "store": """
        class Store:
            def __init__(self): self.saved = {}
            def lookup(self): return self.saved.get(0)
            def save(self, value): self.saved[0] = value
        store = Store()
        def get():
            value = store.lookup()
            if value is None: store.save(value := COMPUTE)
            return value
    """,
    "pool": """
        class Pool:
            def __init__(self): self.free = []
            def acquire(self): return self.free.pop() if self.free else COMPUTE
        pool = Pool()
        def get():
            pool.free.append(value := pool.acquire())
            return value
    """,
    "variable": """
        import os
        def get():
            if "KEPT" not in os.environ: os.environ["KEPT"] = str(COMPUTE)
            return os.environ["KEPT"]
    """,
}
# With these, a later reader runs none of the project's code.
WAYS_FOR_ALL = {
    "attribute": """
        class Lazy:
            def __getattr__(self, name): setattr(self, name, COMPUTE); return 1
        lazy = Lazy()
        def get(): return lazy.anything
    """,
    "item": """
        class Lazy(dict):
            def __missing__(self, key): self[key] = COMPUTE; return 1
        lazy = Lazy()
        def get(): return lazy[0]
    """,
    "method": """
        import functools
        class Lazy:
            def __init__(self): self.find = functools.cache(self.search)
            def search(self): return COMPUTE
        lazy = Lazy()
        def get(): return lazy.find()
    """,
}


def write(changed, ways):
    for name, code in ways.items():
        code = code.replace("COMPUTE", f"work.compute_{name}()")
        changed.write(**{f"by_{name}": f"\n        import work{code}"})
    tests = [
        f"import by_{name}\ndef test_{name}_{n}(): assert by_{name}.get()"
        for name in ways
        for n in (1, 2)
    ]
    changed.write(
        work="".join(f"def compute_{name}(): return 1\n" for name in ways),
        test_it="\n".join([*tests, "def test_other(): pass"]),
    )
    return changed.run()


def edit(changed, names):
    for name in names:
        changed.edit("work.py", f"compute_{name}(): return 1", f"compute_{name}(): return 2")
    return changed.run()


def test_each_test_that_gets_the_work_is_chosen(changed):
    write(changed, WAYS)
    for names in (list(WAYS)[::2], list(WAYS)[1::2]):
        assert edit(changed, names) == {f"{name}_{n}" for name in names for n in (1, 2)}


def test_work_that_leaves_no_trace_counts_for_every_test(changed):
    everything = write(changed, WAYS_FOR_ALL)
    for name in WAYS_FOR_ALL:
        assert edit(changed, [name]) == everything


def test_a_tests_own_objects_and_a_counter_pass_nothing_on(changed):
    changed.write(
        work="def compute_one(): return 1\ndef compute_two(): return 1\n",
        lib="""
            import dataclasses
            @dataclasses.dataclass
            class Cache:
                values: dict = dataclasses.field(default_factory=dict)
                def find(self, compute):
                    if 0 not in self.values: self.values[0] = compute()
                    return self.values[0]
            class Dispatcher:
                calls = 0
                def call(self, function):
                    self.calls += 1
                    return function()
            dispatcher = Dispatcher()
        """,
        test_it="""
            import lib, work
            def test_one(): assert lib.Cache().find(work.compute_one)
            def test_two(): assert lib.dispatcher.call(work.compute_two)
            def test_other(): assert lib.Cache().find(object) and lib.dispatcher.call(object)
        """,
    ).run()
    assert edit(changed, ["one", "two"]) == {"one", "two"}


def test_looking_at_the_arguments_is_not_noticed(changed):
    changed.project.tests("""
        looks = []
        class Watching(type):
            def __getattribute__(cls, name): looks.append(name); return super().__getattribute__(name)
        class Box(metaclass=Watching):
            def __init__(self): self.items = {}
            def put(self, value): self.items[0] = value; return value
        def test_metaclass():
            looks.clear()
            assert Box().put(1) and not looks
        def test_tracing():
            def trace(frame, *_): return trace
            sys.setprofile(sys.getprofile()); sys.settrace(trace)
            try: assert Box().put(1)
            finally: sys.settrace(None)
    """)
    changed.run()
    changed.result.expect("2 passed")
