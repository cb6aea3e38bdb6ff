//! The variables, attributes and items that code checks or changes.

use ruff_python_ast::Expr;
use ruff_text_size::TextRange;

use super::name::Name;
use super::syntax::last_word;

/// Where a variable lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Call,
    /// In a closure, or as a parameter's default.
    Function,
    Module,
}

/// An expression such as `root`, `root[key]` or `root.a.attribute`.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub root: &'a str,
    /// The attributes after the root, with `None` for each item.
    steps: Vec<Option<&'a str>>,
    pub lifetime: Lifetime,
    /// Whether the root is a parameter of the outermost function, which never assigns to it.
    pub is_parameter: bool,
    /// Whether its function may have run other code before it.
    pub follows_work: bool,
    /// How many scopes enclose it.
    pub depth: usize,
    /// The innermost statement that has begun before it.
    pub statement: TextRange,
}

impl<'a> Target<'a> {
    /// The root counts as a global until the end of its scope has been seen.
    pub fn of(expr: &'a Expr, depth: usize) -> Option<Self> {
        let (lifetime, inner) = (Lifetime::Module, |expr| Self::of(expr, depth));
        let of = |root| Target {
            root,
            steps: Vec::new(),
            lifetime,
            is_parameter: false,
            follows_work: false,
            depth,
            statement: TextRange::default(),
        };
        match expr {
            Expr::Name(name) => Some(of(name.id.as_str())),
            Expr::Subscript(subscript) => Some(inner(&subscript.value)?.then(None)),
            Expr::Attribute(it) if it.attr.as_str() == "__class__" => Some(of("cls")),
            Expr::Attribute(it) => Some(inner(&it.value)?.then(Some(it.attr.as_str()))),
            Expr::Call(call) => match (last_word(&call.func), &*call.arguments.args) {
                ("super", _) => Some(of("self")),
                ("type", _) => Some(of("cls")),
                ("vars", [object]) => Some(inner(object)?.then(Some("__dict__"))),
                ("globals", _) => Some(of("globals")),
                ("getattr" | "hasattr" | "setattr" | "__setattr__", [object, name, ..]) => {
                    let name = name.as_string_literal_expr().map(|name| name.value.to_str());
                    let object = inner(object)?;
                    Some(match name {
                        Some(_) => object.then(name),
                        None => object.then(Some("__dict__")).then(None),
                    })
                }
                ("get", _) => Some(inner(&call.func.as_attribute_expr()?.value)?.then(None)),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn attribute(&self) -> Option<&'a str> {
        self.steps.iter().flatten().next_back().copied()
    }

    /// The last attribute, or else the root.
    pub fn word(&self) -> Name {
        Name::word(self.attribute().unwrap_or(self.root))
    }

    /// Equal for a check and a store of one place: the word, with the root if that is local.
    pub fn key(&self) -> (Name, Option<Name>) {
        (self.word(), (self.lifetime == Lifetime::Call).then(|| Name::word(self.root)))
    }

    /// Whether this is `root.attribute`.
    pub fn is_own_attribute(&self) -> bool {
        matches!(*self.steps, [Some(_)])
    }

    pub fn is_same_place(&self, other: &Self) -> bool {
        (self.root, &self.steps) == (other.root, &other.steps)
    }

    /// Whether `other` is an attribute or an item of this.
    pub fn is_parent_of(&self, other: &Self) -> bool {
        let before_last = other.steps.split_last().map(|(_, before)| before);
        self.root == other.root && before_last == Some(&self.steps)
    }

    pub fn parent(mut self) -> Self {
        self.steps.pop();
        self
    }

    /// The root and the attributes that lead to the object which has the attribute or the item.
    pub fn path_to_holder(&self) -> Vec<String> {
        let steps = self.steps.split_last().map_or(&[][..], |(_, before)| before);
        let attributes = steps.iter().map_while(|step| step.filter(|it| *it != "__dict__"));
        [self.root].into_iter().chain(attributes).map(str::to_owned).collect()
    }

    /// The same target, if its root is a local variable that stands for `alias`.
    pub fn through(self, alias: &Self) -> Self {
        let Self { follows_work, statement, .. } = self;
        let start = Self { follows_work, statement, ..alias.clone() };
        self.steps.into_iter().fold(start, Self::then)
    }

    pub fn then(mut self, step: Option<&'a str>) -> Self {
        self.steps.push(step);
        self
    }
}

/// What is done with a [`Target`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Write,
    Check,
    /// A call of one of its methods whose result is dropped, and which so must have some effect.
    Command,
}
