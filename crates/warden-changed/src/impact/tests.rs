//! What each kind of edit reaches.

use super::{File, Impact};
use crate::fact::Role;
use crate::outline::Outline;
use crate::place::Place;

/// Edits `lib.py`. Returns the affected functions of `user.py`, or `*` if any test is affected.
fn reached(lib: &str, (old, new): (&str, &str), user: &str) -> String {
    assert!(lib.contains(old));
    let parse = |source: &str| Outline::parse(source.as_bytes()).unwrap().outline;
    let (before, after, user) = (parse(lib), parse(&lib.replacen(old, new, 1)), parse(user));
    let places = ["lib.py", "user.py"].map(|name| Place::Project(name.into()));
    let impact = Impact::of(&[
        File { place: &places[0], role: Role::Project, old: &before, new: &after },
        File { place: &places[1], role: Role::Project, old: &user, new: &user },
    ]);
    let names = user.functions.iter().map(|function| function.name.as_str());
    let names: Vec<_> =
        names.filter(|name| impact.on_function(&places[1], name).is_some()).collect();
    if impact.everything.is_some() { "*".into() } else { names.join(" ") }
}

#[test]
fn a_constant_reaches_the_functions_that_can_read_it() {
    let user = "import lib\nimport lib as short\nfrom lib import A, B as C\n\
        def attribute(): lib.A\ndef alias(): short.A\ndef imported(): A\ndef derived(): C\n\
        def whole(): vars(lib)\ndef local():\n from lib import A as z\n\
        def patched(): patch('lib.A')\ndef computed(): sys.modules[x]\n\
        def other(): lib.D\ndef shadowed(A): A\ndef foreign(x): x.A";
    let expected = "attribute alias imported derived whole local patched computed";
    assert_eq!(reached("A = 1\nB = A + 1\nD = 1", ("1", "2"), user), expected);
}

#[test]
fn edits_that_only_define_names_stay_with_their_users() {
    let user = "import os\nfrom lib import *\ndef uses(): X\ndef other(): os.path, Y";
    for (lib, edit, expected) in [
        ("X = 1\nY = 1", ("X = 1", "X = 2"), "uses"),
        ("Y = 1", ("Y", "X = re.compile('a')\nY"), "uses"),
        ("Y = 1", ("Y", "# Note\ndef new(): pass\n\nY"), ""),
        ("if A:\n X = 1\nY = 1", ("A", "B"), "uses"),
        ("A = 1\nif A:\n X = 1", ("1", "0"), "uses"),
        ("X = 1\nX = 2", ("X = 1\nX = 2", "X = 2\nX = 1"), "uses"),
        ("__all__ = ['X', 'Y']", ("'X', ", ""), "uses"),
        ("class X(Enum):\n A = 1", ("1", "2"), "uses"),
        ("@dataclass\nclass X:\n a: int = 1", ("int", "str"), "uses"),
        ("def X(a: int): pass", ("int", "str"), "uses"),
        ("def X():\n 'One'\n pass", ("One", "Two"), "uses"),
        ("def X():\n return 1", ("1", "2"), ""),
        ("def X():\n yield 1", ("yield", "return"), "uses"),
        ("class B: pass\nclass X(B): pass", ("pass", "a = 1"), "uses"),
        ("class X: pass\nclass S(X): pass", ("(X): pass", "(X):\n def m(self): pass"), "uses"),
    ] {
        assert_eq!(reached(lib, edit, user), expected, "{lib}");
    }
}

#[test]
fn edits_with_effects_reach_every_test() {
    for (lib, edit) in [
        ("setup(1)", ("1", "2")),
        ("A = 1\nsetup(A)", ("1", "2")),
        ("os.environ['A'] = '1'", ("1", "2")),
        ("@register\ndef f(a=1): pass", ("1", "2")),
        ("@register\nclass C:\n a = 1", ("1", "2")),
        ("class C(metaclass=M):\n a = 1", ("1", "2")),
        ("class B: pass", ("pass", "pass\nclass C(B): pass")),
        ("class C(models.Model):\n def a(self): pass", ("def a", "def save")),
        ("A = 1", ("A", "def __getattr__(name): pass\nA")),
        ("A = 1", ("A", "__all__ = []\nA")),
        ("A = 1", ("A", "def pytest_runtest_setup(): pass\nA")),
        ("@njit\ndef f(): return 1", ("1", "2")),
    ] {
        assert_eq!(reached(lib, edit, ""), "*", "{lib}");
    }
}

#[test]
fn a_name_that_comes_or_goes_under_an_unchanged_import_reaches_every_test() {
    let imports = "try:\n from lib import fast\n OK = 1\nexcept ImportError:\n OK = 0";
    for user in [imports, "import lib as short\nwith quiet:\n X = short.fast"] {
        assert_eq!(reached("def fast(): pass", ("fast", "quick"), user), "*");
        assert_eq!(reached("def quick(): pass", ("quick", "fast"), user), "*");
        assert_eq!(reached("def fast(): pass", ("()", "(a)"), user), "");
        assert_eq!(
            reached("def fast(): pass", ("def fast(): pass", "from b import fast"), user),
            ""
        );
    }
}
