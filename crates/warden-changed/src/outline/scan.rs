//! Finds the names that a piece of code mentions, and the state that it checks and changes.

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, Expr, Stmt};
use ruff_text_size::{Ranged, TextRange};

use super::known_names;
use super::name::Name;
use super::syntax::{
    is_mark, is_new_object, is_plain, last_part, last_word, receiver, source_module,
};
use super::target::{Action, Lifetime, Target};
use crate::{Map, Set};

/// Longer strings are prose or data, and not the name of anything.
const LONGEST_NAME: usize = 200;

/// A function, lambda or comprehension.
#[derive(Default)]
struct Scope<'a> {
    bound: Set<&'a str>,
    unchanged_parameters: Set<&'a str>,
    declared_outside: Set<&'a str>,
    with_mutable_default: Set<&'a str>,
    /// For `local = self.cache`, the right side by the left.
    aliases: Map<&'a str, Target<'a>>,
    /// For `local = store.lookup(key)`, the object by the local. A check of one is one of the other.
    answers: Map<&'a str, Target<'a>>,
    /// Each mention that counts only if its variable turns out not to be local.
    pending: Vec<(&'a str, Name)>,
    /// The attributes that a statement outside any inner block has given a new object.
    renewed: Vec<Target<'a>>,
    /// How many blocks are open, the body included.
    blocks: usize,
    actions: Vec<(Action, Target<'a>)>,
}

impl<'a> Scope<'a> {
    /// After `self.items = []`, a change of the list is only one more of `self.items`.
    fn add(&mut self, action: Action, target: Option<Target<'a>>) {
        let Some(mut target) = target else { return };
        if self.renewed.iter().any(|renewed| renewed.is_parent_of(&target)) {
            target = target.parent();
        }
        self.actions.push((action, target));
    }
}

/// The visitor, and its findings.
#[derive(Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a finding of its own")]
pub struct Scan<'a> {
    scopes: Vec<Scope<'a>>,
    /// The blocks of the outermost statement. They are left to the caller.
    pub blocks: Vec<&'a [Stmt]>,
    pub mentions: Vec<Name>,
    /// Every identifier but the local variables, and the attributes that are only assigned.
    pub words: Vec<Name>,
    /// The variables that are assigned outside any function.
    pub binds: Vec<&'a str>,
    pub actions: Vec<(Action, Target<'a>)>,
    /// Whether code outside any function calls something unknown, or changes an object.
    pub has_unknown_effect: bool,
    pub reads_line_numbers: bool,
    pub is_generator: bool,
    has_done_work: bool,
    statement: TextRange,
    conditions: usize,
    marks: usize,
}

impl<'a> Scan<'a> {
    /// Scans a statement without its blocks. Of a function, that leaves what runs at its definition.
    pub fn header(statement: &'a Stmt) -> Self {
        let mut scan = Self::default();
        visitor::walk_stmt(&mut scan, statement);
        scan
    }

    pub fn body(function: &'a ast::StmtFunctionDef) -> Self {
        let mut scan = Self::default();
        scan.in_scope(Some(&function.parameters), |scan| scan.visit_body(&function.body));
        scan
    }

    fn in_scope(&mut self, parameters: Option<&'a ast::Parameters>, visit: impl FnOnce(&mut Self)) {
        let mut scope = Scope::default();
        for parameter in parameters.into_iter().flat_map(ast::Parameters::iter) {
            let name = parameter.name().as_str();
            scope.bound.insert(name);
            scope.unchanged_parameters.extend((!parameter.is_variadic()).then_some(name));
            if matches!(parameter.default(), Some(Expr::Dict(_) | Expr::List(_) | Expr::Call(_))) {
                scope.with_mutable_default.insert(name);
            }
        }
        self.scopes.push(scope);
        visit(self);
        let depth = self.scopes.len();
        let scope = self.scopes.pop().expect("pushed above");
        let is_local = |name| scope.bound.contains(name) && !scope.declared_outside.contains(name);
        for &(variable, name) in scope.pending.iter().filter(|(variable, _)| !is_local(*variable)) {
            self.mention_unless_local(variable, name);
        }
        let checks = scope.actions.iter().filter(|(action, _)| *action == Action::Check);
        let asked = checks.filter_map(|(_, target)| scope.answers.get(target.root));
        let asked = asked.map(|target| (Action::Check, target.clone()));
        for (action, mut target) in scope.actions.iter().cloned().chain(asked) {
            if let Some(alias) = scope.aliases.get(target.root).filter(|_| is_local(target.root)) {
                target = target.through(alias);
            }
            if target.lifetime == Lifetime::Module && target.root != "cls" && is_local(target.root)
            {
                let lasts =
                    target.depth > depth || scope.with_mutable_default.contains(target.root);
                target.lifetime = if lasts { Lifetime::Function } else { Lifetime::Call };
                target.is_parameter =
                    depth == 1 && scope.unchanged_parameters.contains(target.root);
            }
            let outer = self.scopes.last_mut().map(|scope| &mut scope.actions);
            outer.unwrap_or(&mut self.actions).push((action, target));
        }
    }

    fn mention_unless_local(&mut self, variable: &'a str, name: Name) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.pending.push((variable, name));
        } else {
            self.mentions.push(name);
            if name.is_relative_to_file() {
                self.words.push(Name::word(variable));
            }
        }
    }

    fn bind(&mut self, name: &'a str) {
        match self.scopes.last_mut() {
            Some(scope) => {
                scope.bound.insert(name);
                scope.unchanged_parameters.remove(name);
            }
            None => self.binds.push(name),
        }
    }

    fn target(&self, expr: &'a Expr) -> Option<Target<'a>> {
        let mut target = Target::of(expr, self.scopes.len())?;
        (target.follows_work, target.statement) = (self.has_done_work, self.statement);
        Some(target)
    }

    fn act(&mut self, action: Action, expr: &'a Expr) {
        let target = self.target(expr);
        match self.scopes.last_mut() {
            Some(scope) => scope.add(action, target),
            None => self.has_unknown_effect |= action == Action::Write && !expr.is_name_expr(),
        }
    }

    /// For a method or an operator that works on the items of `container`.
    fn act_on_item(&mut self, action: Action, container: &'a Expr) {
        let target = self.target(container).map(|target| target.then(None));
        match self.scopes.last_mut() {
            Some(scope) => scope.add(action, target),
            None => self.act(action, container),
        }
    }

    /// For a call whose result is dropped.
    fn note_command(&mut self, call: &'a ast::ExprCall) {
        let Some(method) = call.func.as_attribute_expr() else { return };
        let keywords = call.arguments.keywords.iter().map(|it| &it.value);
        self.has_done_work |= !call.arguments.args.iter().chain(keywords).all(is_plain);
        if known_names::is_mutator(&method.attr) {
            self.act_on_item(Action::Write, receiver(call, method));
        } else if !known_names::is_logging(&method.attr) {
            self.act_on_item(Action::Command, receiver(call, method));
        }
    }

    fn note_origin(&mut self, local: &'a str, value: &'a Expr) {
        let method = value.as_call_expr().and_then(|call| call.func.as_attribute_expr());
        let (alias, asked) = (self.target(value), method.and_then(|it| self.target(&it.value)));
        if let Some(scope) = self.scopes.last_mut() {
            scope.aliases.extend(alias.map(|target| (local, target)));
            scope.answers.extend(asked.map(|target| (local, target)));
        }
    }

    fn note_renewal(&mut self, statement: &'a Stmt) {
        let (targets, value) = match statement {
            Stmt::Assign(it) => (&*it.targets, Some(&*it.value)),
            Stmt::AnnAssign(it) => (std::slice::from_ref(&*it.target), it.value.as_deref()),
            _ => return,
        };
        let is_new = targets.len() == 1 && value.is_some_and(is_new_object);
        for target in targets.iter().filter_map(|it| Target::of(it, 0)) {
            let Some(scope) = self.scopes.last_mut() else { return };
            scope.renewed.retain(|renewed| !renewed.is_same_place(&target));
            let counts = is_new && scope.blocks == 1 && target.is_own_attribute();
            scope.renewed.extend(counts.then_some(target));
        }
    }

    fn visit_condition(&mut self, visit: impl FnOnce(&mut Self)) {
        self.conditions += 1;
        visit(self);
        self.conditions -= 1;
    }

    /// `is_whole` is false for the `a` of `a.b`, which reaches only `b`.
    fn visit_reference(&mut self, expr: &'a Expr, is_whole: bool) {
        if self.conditions > 0 {
            self.act(Action::Check, expr);
        }
        match expr {
            Expr::Name(name) => {
                let (text, word) = (name.id.as_str(), Name::word(&name.id));
                self.mention_unless_local(text, word.variable());
                if is_whole {
                    self.mention_unless_local(text, word.module_object());
                }
                match text {
                    "globals" | "locals" | "vars" | "dir" | "eval" | "exec" => {
                        self.mention_unless_local(text, Name::OWN_MODULE);
                    }
                    "__import__" => self.mentions.push(Name::ANY_MODULE),
                    _ => {}
                }
            }
            Expr::Attribute(attribute) => {
                let (text, owner) = (attribute.attr.as_str(), last_word(&attribute.value));
                let word = Name::word(text);
                self.words.extend(attribute.ctx.is_load().then_some(word));
                self.reads_line_numbers |= known_names::is_line_number(text);
                self.mentions.push(word.member_of(Name::word(owner)));
                if let Some(target) = self.target(expr).filter(|_| is_whole) {
                    self.mention_unless_local(target.root, word.module_object());
                }
                if matches!((owner, text), ("sys", "modules") | (_, "getmodule")) {
                    self.mentions.push(Name::ANY_MODULE);
                }
                self.visit_reference(&attribute.value, text == "__dict__");
            }
            _ => self.visit_expr(expr),
        }
    }

    /// A string can be an annotation, a key, or a path such as `package.module:function`.
    fn visit_text(&mut self, text: &str) {
        self.reads_line_numbers |= known_names::has_line_number(text);
        if text.len() > LONGEST_NAME || text.contains('\n') {
            return;
        }
        self.reads_line_numbers |= known_names::is_line_number(text);
        let mut owner = None;
        for part in text.split(|c: char| c != '_' && !c.is_alphanumeric()).filter(|p| !p.is_empty())
        {
            let word = Name::word(part);
            self.words.push(word);
            self.mentions.push(word.variable());
            self.mentions.extend(owner.replace(word).map(|owner| word.member_of(owner)));
        }
    }

    fn visit_call(&mut self, expr: &'a Expr, call: &'a ast::ExprCall) {
        let (name, is_mark) = (last_word(&call.func), is_mark(expr));
        self.has_done_work = true;
        let is_harmless = known_names::is_pure(name) || known_names::is_harmless_decorator(name);
        self.has_unknown_effect |=
            self.scopes.is_empty() && self.marks == 0 && !is_mark && !is_harmless;
        match (name, call.func.as_attribute_expr()) {
            ("setdefault", Some(method)) => {
                self.act_on_item(Action::Check, receiver(call, method));
                self.act_on_item(Action::Write, receiver(call, method));
            }
            ("pop" | "popleft" | "popitem", Some(method)) if !self.scopes.is_empty() => {
                self.act_on_item(Action::Write, receiver(call, method));
            }
            ("setattr" | "__setattr__", _) => self.act(Action::Write, expr),
            ("get" | "getattr" | "hasattr", _) => self.act(Action::Check, expr),
            _ => {}
        }
        self.visit_reference(&call.func, false);
        // A mark's arguments go to its tests alone.
        self.marks += usize::from(is_mark);
        self.visit_arguments(&call.arguments);
        self.marks -= usize::from(is_mark);
    }

    fn visit_local_import(&mut self, source: Option<Name>, aliases: &'a [ast::Alias]) {
        for alias in aliases {
            let word = Name::word(last_part(&alias.name));
            self.words.extend([word].into_iter().chain(source));
            self.mentions.push(word.module_object());
            self.mentions.extend(source.map(|module| word.member_of(module)));
        }
    }
}

impl<'a> Visitor<'a> for Scan<'a> {
    fn visit_body(&mut self, body: &'a [Stmt]) {
        if self.scopes.is_empty() {
            self.blocks.push(body);
        } else {
            // A block is not part of the condition that encloses it.
            let conditions = std::mem::take(&mut self.conditions);
            let innermost = self.scopes.len() - 1;
            self.scopes[innermost].blocks += 1;
            visitor::walk_body(self, body);
            self.scopes[innermost].blocks -= 1;
            self.conditions = conditions;
        }
    }

    fn visit_stmt(&mut self, statement: &'a Stmt) {
        self.statement = statement.range();
        self.has_done_work |= match statement {
            Stmt::Assign(ast::StmtAssign { value, .. })
            | Stmt::AugAssign(ast::StmtAugAssign { value, .. }) => !is_plain(value),
            Stmt::AnnAssign(it) => !it.value.as_deref().is_none_or(is_plain),
            _ => matches!(statement, Stmt::For(_) | Stmt::While(_) | Stmt::With(_)),
        };
        match statement {
            Stmt::FunctionDef(function) => {
                self.bind(function.name.as_str());
                function.decorator_list.iter().for_each(|it| self.visit_decorator(it));
                self.visit_parameters(&function.parameters);
                function.returns.iter().for_each(|it| self.visit_annotation(it));
                self.in_scope(Some(&function.parameters), |scan| scan.visit_body(&function.body));
            }
            Stmt::ClassDef(_) => {
                // A class's attributes hide no global from the code around them.
                let bound = self.scopes.last().map(|scope| scope.bound.clone());
                visitor::walk_stmt(self, statement);
                if let (Some(scope), Some(bound)) = (self.scopes.last_mut(), bound) {
                    scope.bound = bound;
                }
            }
            Stmt::Global(ast::StmtGlobal { names, .. })
            | Stmt::Nonlocal(ast::StmtNonlocal { names, .. }) => {
                if let Some(scope) = self.scopes.last_mut() {
                    scope.declared_outside.extend(names.iter().map(ast::Identifier::as_str));
                }
            }
            Stmt::Import(import) => self.visit_local_import(None, &import.names),
            Stmt::ImportFrom(import) => {
                self.visit_local_import(Some(source_module(import)), &import.names);
            }
            Stmt::If(_) | Stmt::While(_) => {
                self.visit_condition(|scan| visitor::walk_stmt(scan, statement));
            }
            Stmt::Try(attempt) => {
                // `try: return self.cache[key]` is a check too.
                if let [only] = &*attempt.body {
                    self.visit_condition(|scan| scan.visit_stmt(only));
                }
                visitor::walk_stmt(self, statement);
            }
            Stmt::AugAssign(it) => {
                self.words.push(Name::word(last_word(&it.target)));
                visitor::walk_stmt(self, statement);
            }
            _ => {
                if let Some(call) = statement.as_expr_stmt().and_then(|it| it.value.as_call_expr())
                {
                    self.note_command(call);
                }
                if let Stmt::Assign(assignment) = statement
                    && let [Expr::Name(local)] = &*assignment.targets
                {
                    self.note_origin(local.id.as_str(), &assignment.value);
                }
                visitor::walk_stmt(self, statement);
                self.note_renewal(statement);
            }
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        self.has_done_work |= expr.is_await_expr();
        match expr {
            Expr::Name(name) if !name.ctx.is_load() => {
                let text = name.id.as_str();
                self.bind(text);
                if self.scopes.last().is_some_and(|scope| scope.declared_outside.contains(text)) {
                    self.act(Action::Write, expr);
                    self.visit_reference(expr, false);
                }
            }
            Expr::Name(_) => self.visit_reference(expr, true),
            Expr::Attribute(attribute) => {
                if !attribute.ctx.is_load() {
                    self.act(Action::Write, expr);
                }
                self.visit_reference(expr, attribute.ctx.is_load());
            }
            Expr::Call(call) => self.visit_call(expr, call),
            Expr::StringLiteral(text) => self.visit_text(text.value.to_str()),
            Expr::Lambda(lambda) => {
                lambda.parameters.iter().for_each(|it| self.visit_parameters(it));
                self.in_scope(lambda.parameters.as_deref(), |scan| scan.visit_expr(&lambda.body));
            }
            Expr::ListComp(_) | Expr::SetComp(_) | Expr::DictComp(_) | Expr::Generator(_) => {
                // Its variables hide no global from the code around it.
                let (bound, binds) =
                    (self.scopes.last().map(|it| it.bound.clone()), self.binds.len());
                visitor::walk_expr(self, expr);
                self.binds.truncate(binds);
                if let (Some(scope), Some(bound)) = (self.scopes.last_mut(), bound) {
                    scope.bound = bound;
                }
            }
            Expr::If(_) | Expr::BoolOp(_) => {
                self.visit_condition(|scan| visitor::walk_expr(scan, expr));
            }
            _ => {
                match expr {
                    Expr::Yield(_) | Expr::YieldFrom(_) => {
                        self.is_generator |= self.scopes.len() == 1;
                    }
                    Expr::Subscript(it) if !it.ctx.is_load() => self.act(Action::Write, expr),
                    _ => {}
                }
                visitor::walk_expr(self, expr);
            }
        }
    }
}
