//! Functions, decorators and base classes of Python and pytest whose behaviour is known.
//!
//! Each list of harmless names errs on the safe side: whatever it lacks makes more tests run.

fn has(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace().any(|each| each == name)
}

/// Whether a call only computes a value.
pub fn is_pure(name: &str) -> bool {
    has(
        "abs all any bool bytearray bytes chr classmethod complex dict enumerate filter float \
         frozenset getattr hasattr int isinstance issubclass len list map max min object ord pow \
         property range repr reversed round set slice sorted staticmethod str sum tuple zip \
         endswith format items join keys lower split startswith strip upper values \
         ContextVar Decimal Fraction Lock NewType OrderedDict ParamSpec Path PurePath RLock TypeVar \
         abspath auto cast compile date datetime defaultdict deque dirname field getLogger getenv \
         joinpath namedtuple partial product resolve suppress timedelta \
         importorskip param",
        name,
    )
}

/// Whether a decorator hands the definition to nobody else.
pub fn is_harmless_decorator(name: &str) -> bool {
    has(
        "abstractmethod asynccontextmanager cache cached_property classmethod contextmanager \
         dataclass deleter final fixture getter lru_cache overload override property \
         runtime_checkable setter skip skipIf skipUnless staticmethod total_ordering unique wraps",
        name,
    )
}

/// Whether a base class does nothing with its subclasses.
pub fn is_harmless_base(name: &str) -> bool {
    ["Error", "Exception", "Warning", "TestCase"].iter().any(|end| name.ends_with(end))
        || has(
            "ABC Enum Flag Generic IntEnum IntFlag NamedTuple Protocol StrEnum TypedDict \
             bytes dict float frozenset int list object set str tuple",
            name,
        )
}

/// Whether a decorator compiles the function, whose body then never runs as Python.
pub fn is_compiler(name: &str) -> bool {
    name.ends_with("jit")
        || name.ends_with("vectorize")
        || has("cfunc compile function kernel script stencil", name)
}

/// Whether a decorator's name says that it stores results.
pub fn is_cache(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["cach", "memo", "lazy", "once", "singleton", "reify"].iter().any(|part| name.contains(part))
}

/// Whether a method of this name changes its object.
pub fn is_mutator(name: &str) -> bool {
    has("__setitem__ add append appendleft extend insert push put register set store update", name)
}

/// Whether a method of this name is a logger's, or a warning's.
pub fn is_logging(name: &str) -> bool {
    has("critical debug error exception info log warn warning", name)
}

/// Whether this is a built-in class whose methods a subclass calls as `dict.update(self, ...)`.
pub fn is_container(name: &str) -> bool {
    has("OrderedDict defaultdict deque dict list set", name)
}

/// Whether pytest reads a global of this name by itself.
pub fn is_read_by_pytest(name: &str) -> bool {
    name.starts_with("pytest") || name.starts_with("collect_ignore")
}

/// Whether an attribute of this name tells where in its file a piece of code stands.
pub fn is_line_number(name: &str) -> bool {
    matches!(name, "lineno" | "f_lineno" | "tb_lineno" | "co_firstlineno")
}

/// Whether the text has a line of a file, in the form of a log or of a traceback.
pub fn has_line_number(text: &str) -> bool {
    let mut rests =
        [".py:", ".py\", line "].into_iter().flat_map(|start| text.split(start).skip(1));
    rests.any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether pytest calls a method of this name around the tests of its class.
pub fn is_set_up(name: &str) -> bool {
    has(
        "setup_class teardown_class setup_method teardown_method \
         setUpClass tearDownClass setUpTestData setUp tearDown asyncSetUp asyncTearDown",
        name,
    )
}

/// Whether Python calls a method of this name only for what it has not stored yet. A later reader
/// then runs no code at all.
pub fn is_called_on_a_miss(name: &str) -> bool {
    matches!(name, "__get__" | "__getattr__" | "__missing__")
}
