//! Which functions count as keeping their work.

use super::{Holders, Keeps, Outline};

fn keeps(source: &str) -> Keeps {
    Outline::parse(source.as_bytes()).unwrap().sharing.remove(0).keeps
}

#[test]
fn a_function_that_stores_beyond_its_call_keeps_its_work() {
    for source in [
        "def f():\n global x\n x = g()",
        "def f(k):\n CACHE[k] = g()",
        "def f(k):\n c = CACHE\n c.update(g())",
        "def f(k):\n return CACHE.setdefault(k, g())",
        "def f(k, seen={}):\n if k not in seen: seen[k] = g()",
        "def f(g):\n c = {}\n def w(k):\n  if k not in c: c[k] = g()",
        "def f(self):\n type(self).x = g()",
        "def f(self):\n try: return self.x\n except E: self.x = g()",
        "def f(self):\n if not hasattr(self, 'x'): self.x = g()",
        "def f(self):\n self.x = g()",
        "def f(self):\n return self.free.pop() if self.free else g()",
        "def f(memo):\n if 0 not in memo: memo[0] = g()",
        "def f():\n v = store.find()\n if v is None: store.save(g())",
        "def f():\n if 'A' not in os.environ: os.environ['A'] = g()",
        "def __init__(self):\n self.__dict__ = SHARED\n self.x = g()",
        "def setup_class(cls):\n if not hasattr(cls, 'x'): cls.x = g()",
        "@cached_property\ndef f(self): return g()",
    ] {
        assert!(matches!(keeps(source), Keeps::InProgram(_) | Keeps::InObjects { .. }), "{source}");
    }
    for source in ["@memory.cache\ndef f(): return g()", "def f(k): globals()[k] = g()"] {
        assert_eq!(keeps(source), Keeps::ForAll, "{source}");
    }
}

#[test]
fn other_functions_keep_nothing() {
    for source in [
        "def f():\n x = []\n x.append(g())",
        "def f(x):\n return np.append(x, g())",
        "def __init__(self):\n if not self.x: self.x = g()",
        "def __init__(self):\n self.x = []\n self.x.append(g())\n self.y = Y()\n self.y.z = g()",
        "def f(out):\n out.append(g())",
        "def f(self):\n other = h()\n if self.x: other.x = g()",
        "def f():\n log.info(g())",
        "def f():\n if log.isEnabledFor(1): log.debug(g())",
        "def f(cls):\n if cls.config: cls.check(g())",
        "import os\ndef f():\n if os.path.exists(g()): os.remove(g())",
        "def setUp(self):\n self.x = g()",
        "def setup_class(cls):\n cls.x = g()",
        "def test_it():\n os.environ['A'] = g()",
    ] {
        assert_eq!(keeps(source), Keeps::Nothing, "{source}");
    }
}

#[test]
fn the_objects_that_hold_the_work_are_found_through_the_arguments() {
    let paths = |source| match keeps(source) {
        Keeps::InObjects { holders: Holders::Arguments(paths), .. } => {
            Some(paths.iter().map(|path| path.join(".")).collect::<Vec<_>>().join(" "))
        }
        _ => None,
    };
    for (source, expected) in [
        ("def f(self):\n if not self.x: self.x = g()", Some("self")),
        ("def f(a, k):\n if k not in a.b.c: a.b.c[k] = g()", Some("a.b.c")),
        ("def f(a, k):\n c = a.b\n return c.setdefault(k, g())", Some("a.b")),
        ("def f(a, k):\n if not a.b[k].x: a.b[k].x = g()", Some("a.b")),
        ("def f(a, k):\n if k not in a: dict.__setitem__(a, k, g())", Some("a")),
        ("def f(self, k):\n return super().setdefault(k, g())", Some("self")),
        ("def f(a):\n a.b = {}\n a.b[0] = g()", Some("a")),
        ("def f(a):\n if h(): a.b = {}\n a.b[0] = g()", Some("a a.b")),
        ("def f(a):\n a.b = {}\n if h(): a.b = B\n a.b[0] = g()", Some("a a.b")),
        ("def f(a):\n a = a or h()\n if not a.x: a.x = g()", None),
        ("def f():\n a = h()\n if not a.x: a.x = g()", None),
    ] {
        assert_eq!(paths(source).as_deref(), expected, "{source}");
    }
}

#[test]
fn a_store_before_any_work_keeps_only_the_function_itself() {
    let keeps_calls =
        |source: &str| Outline::parse(source.as_bytes()).unwrap().sharing[0].keeps_calls;
    for body in ["self.n += 1; g()", "self.seen.append(a); g()", "self.x = a; return g()"] {
        assert!(!keeps_calls(&format!("def f(self, a):\n {body}")), "{body}");
    }
    for body in [
        "g(); self.done = True",
        "self.x = self.y",
        "self.seen.append(g())",
        "if self.x: self.x = a",
        "for b in a: self.x = b",
    ] {
        assert!(keeps_calls(&format!("def f(self, a):\n {body}")), "{body}");
    }
}

#[test]
fn a_function_that_reads_or_spells_a_line_number_is_found() {
    let reads = |body: &str| {
        let source = format!("def f(a): {body}");
        Outline::parse(source.as_bytes()).unwrap().sharing[0].reads_line_numbers
    };
    for body in ["a.lineno", "a['lineno']", "'lib.py:2' in a", "'File \"lib.py\", line 2\\n' in a"]
    {
        assert!(reads(body), "{body}");
    }
    assert!(!reads("'test_a.py::test_b' in a"));
}

#[test]
fn line_ends_and_a_byte_order_mark_make_no_difference() {
    let digests = |source: &str| {
        let outline = Outline::parse(source.as_bytes()).unwrap().outline;
        (
            outline.functions[0].digest,
            outline.statements.iter().map(|it| it.digest).collect::<Vec<_>>(),
        )
    };
    assert_eq!(
        digests("x = 1\ndef f():\n g()\n"),
        digests("\u{feff}x = 1\r\ndef f():\r\n g()\r\n")
    );
}
