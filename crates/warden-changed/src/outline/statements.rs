//! Splits a module into its functions and the statements that run at import.

use ruff_python_ast::{self as ast, Expr, Stmt};
use ruff_text_size::{Ranged, TextRange};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::lines::Lines;
use super::name::{Name, sorted};
use super::scan::Scan;
use super::sharing::{self, Globals, Scanned};
use super::syntax::{self, last_part, last_word};
use super::{Effect, Function, Kind, Outline, Statement, known_names};
use crate::Set;
use crate::parsed::Parsed;

/// The classes and compound statements around a statement.
#[derive(Clone, Default)]
struct Context<'a> {
    /// A digest of their headers, so that a statement changes with the condition above it.
    seed: u64,
    classes: Vec<&'a str>,
    mentions: Vec<Name>,
    /// Under `if __name__ == "__main__"`.
    is_script: bool,
}

struct Builder<'a> {
    source: &'a str,
    lines: Lines,
    outline: Outline,
    functions: Vec<Scanned<'a>>,
    modules: Set<Name>,
}

pub fn outline(source: &str, module: &[Stmt]) -> Parsed {
    let mut builder = Builder {
        source,
        lines: Lines::of(source),
        outline: Outline::default(),
        functions: Vec::new(),
        modules: Set::default(),
    };
    // These imports change how the whole file is compiled.
    let imports = module.iter().filter_map(Stmt::as_import_from_stmt);
    let futures = imports.filter(|it| it.module.as_deref() == Some("__future__"));
    let seed = futures.fold(0, |seed, import| builder.digest(import.range(), seed));
    builder.block(module, &Context { seed, ..Context::default() });
    let Builder { outline, functions, modules, .. } = builder;
    let definitions = outline.statements.iter().filter(|it| it.kind != Kind::Import);
    let own = definitions.flat_map(|it| it.binds.iter().copied()).collect();
    Parsed { outline, sharing: sharing::of_functions(functions, &Globals { own, modules }) }
}

fn decorators_effect(decorators: &[ast::Decorator]) -> Effect {
    let effect = |expr: &Expr| {
        let keywords = expr.as_call_expr().map(|call| &call.arguments);
        if keywords.is_some_and(|it| it.find_keyword("autouse").is_some()) {
            Effect::OnTests
        } else if syntax::is_mark(expr) || known_names::is_harmless_decorator(last_word(expr)) {
            Effect::None
        } else {
            Effect::Unknown
        }
    };
    decorators.iter().map(|it| effect(&it.expression)).max().unwrap_or(Effect::None)
}

/// The strings of `__all__ = [...]` or `__all__ += [...]`.
fn exported_names(statement: &Stmt) -> Option<Vec<&str>> {
    let (target, value) = match statement {
        Stmt::Assign(it) => (it.targets.first()?, &*it.value),
        Stmt::AugAssign(it) => (&*it.target, &*it.value),
        Stmt::AnnAssign(it) => (&*it.target, it.value.as_deref()?),
        _ => return None,
    };
    let (Expr::List(ast::ExprList { elts, .. }) | Expr::Tuple(ast::ExprTuple { elts, .. })) = value
    else {
        return None;
    };
    target.as_name_expr().filter(|name| name.id == "__all__")?;
    elts.iter().map(|it| Some(it.as_string_literal_expr()?.value.to_str())).collect()
}

impl<'a> Builder<'a> {
    fn digest(&self, range: TextRange, seed: u64) -> u64 {
        xxh3_64_with_seed(self.source[range].trim_end().as_bytes(), seed)
    }

    fn block(&mut self, block: &'a [Stmt], context: &Context<'a>) {
        for statement in block {
            match statement {
                Stmt::Import(import) => self.import(statement, None, &import.names, context),
                Stmt::ImportFrom(it) => self.import(statement, Some(it), &it.names, context),
                Stmt::FunctionDef(function) => self.function(statement, function, context),
                _ => match exported_names(statement) {
                    Some(names) => self.exports(statement, &names, context),
                    None => self.other(statement, context),
                },
            }
        }
    }

    /// A statement without effect that binds these variables, unless it is in a class.
    fn statement(&self, of: &Stmt, digest: u64, binds: &[&str], context: &Context) -> Statement {
        let effect = |name: &&str| match *name {
            _ if known_names::is_read_by_pytest(name) => Effect::OnTests,
            "__all__" | "__getattr__" | "__path__" if context.classes.is_empty() => Effect::Unknown,
            _ => Effect::None,
        };
        let bound = context.classes.first().map_or(binds, std::slice::from_ref);
        Statement {
            digest,
            line: self.lines.at(of.start()),
            kind: Kind::Other,
            binds: sorted(bound.iter().map(|name| Name::word(name))),
            mentions: Vec::new(),
            effect: binds.iter().map(effect).max().unwrap_or(Effect::None),
            is_member: !context.classes.is_empty(),
        }
    }

    fn push(&mut self, mut statement: Statement, context: &Context) {
        statement.mentions.extend(&context.mentions);
        statement.mentions = sorted(statement.mentions);
        if context.is_script {
            statement.effect = Effect::OnTests;
        }
        self.outline.statements.push(statement);
    }

    /// Each imported name is a statement of its own, so that adding one leaves the others alone.
    fn import(
        &mut self,
        of: &Stmt,
        from: Option<&ast::StmtImportFrom>,
        aliases: &[ast::Alias],
        context: &Context,
    ) {
        let module = from.map(|it| (it.level, it.module.as_ref().map(ast::Identifier::as_str)));
        let source = from.map(syntax::source_module);
        for alias in aliases {
            let (name, rename) = (alias.name.as_str(), alias.asname.as_deref());
            let word = Name::word(last_part(name));
            let digest = crate::digest(&(context.seed, module, name, rename));
            let variable = rename.or(name.split('.').next()).unwrap_or(name);
            let mut statement = self.statement(of, digest, &[variable], context);
            self.modules.extend(from.is_none().then(|| Name::word(variable)));
            statement.kind = Kind::Import;
            statement.mentions = vec![word];
            statement.mentions.extend(source.into_iter().flat_map(|it| [it, word.member_of(it)]));
            self.outline.aliases.extend(rename.map(|rename| (word, Name::word(rename))));
            if name == "*" {
                self.outline.star_imports.extend(source);
                statement.effect = Effect::OnTests;
            }
            self.push(statement, context);
        }
    }

    /// Each name in `__all__` is a statement of its own too.
    fn exports(&mut self, of: &Stmt, names: &[&str], context: &Context) {
        let digest = |name| crate::digest(&(context.seed, "__all__", name));
        let mut presence = self.statement(of, digest(""), &[], context);
        presence.effect = Effect::OnTests;
        self.push(presence, context);
        for name in names {
            let statement = self.statement(of, digest(name), &[name, "__all__"], context);
            self.push(Statement { effect: Effect::None, ..statement }, context);
        }
    }

    fn function(&mut self, of: &'a Stmt, function: &'a ast::StmtFunctionDef, context: &Context) {
        let (header, mut body) = (Scan::header(of), Scan::body(function));
        let decorators = || function.decorator_list.iter().map(|it| &it.expression);
        let is_compiled = decorators().any(|it| known_names::is_compiler(last_word(it)));
        let end_of_header = match function.body.first() {
            _ if is_compiled => function.end(),
            Some(Stmt::Expr(first)) if first.value.is_string_literal_expr() => first.end(),
            _ => function.returns.as_ref().map_or(function.parameters.end(), |it| it.end()),
        };
        // A fixture can have another name than its function.
        let renames = decorators().filter_map(|it| {
            let name = &it.as_call_expr()?.arguments.find_keyword("name")?.value;
            Some(name.as_string_literal_expr()?.value.to_str())
        });
        let names: Vec<&str> = renames.chain([function.name.as_str()]).collect();
        // A call of a generator function runs none of its body.
        let seed = context.seed ^ u64::from(body.is_generator);
        let digest = self.digest(TextRange::new(of.start(), end_of_header), seed);
        let mut statement = self.statement(of, digest, &names, context);
        statement.kind =
            if function.name.starts_with("test") { Kind::Test } else { Kind::Function };
        let own = if header.has_unknown_effect { Effect::Unknown } else { Effect::None };
        statement.effect =
            statement.effect.max(own).max(decorators_effect(&function.decorator_list));
        statement.mentions.clone_from(&header.mentions);
        if is_compiled {
            statement.mentions.extend(&body.mentions);
        }
        self.push(statement, context);

        let class = context.classes.first().map(|name| Name::word(name).variable());
        let mentions = std::mem::take(&mut body.mentions).into_iter().chain(header.mentions);
        self.outline.functions.push(Function {
            name: [&context.classes[..], &[function.name.as_str()]].concat().join("."),
            first_line: self.lines.at(of.start()),
            last_line: self.lines.at(of.end()),
            digest: self.digest(of.range(), context.seed),
            mentions: sorted(mentions.chain(class).chain(context.mentions.iter().copied())),
        });
        self.functions.push((function, body, context.classes.last().map(|it| Name::word(it))));
    }

    fn other(&mut self, of: &'a Stmt, context: &Context<'a>) {
        let mut scan = Scan::header(of);
        scan.blocks.retain(|block| !block.is_empty());
        let end_of_header = scan.blocks.first().map_or(of.end(), |block| block[0].start());
        let header = TextRange::new(of.start(), end_of_header);
        let mut inner = Context { seed: self.digest(header, context.seed), ..context.clone() };
        match of {
            Stmt::ClassDef(class) => scan.binds.push(class.name.as_str()),
            Stmt::Expr(it) if it.value.is_string_literal_expr() => {
                (scan.binds, scan.mentions) = (vec!["__doc__"], Vec::new());
            }
            _ => {}
        }
        let mut statement = self.statement(of, inner.seed, &scan.binds, context);
        statement.mentions.clone_from(&scan.mentions);
        // `+=` can change an object that others hold.
        if scan.has_unknown_effect || matches!(of, Stmt::AugAssign(_) | Stmt::Raise(_)) {
            statement.effect = Effect::Unknown;
        }
        if let Stmt::ClassDef(class) = of {
            describe_class(class, &mut statement);
            inner.classes.push(class.name.as_str());
        } else {
            inner.mentions.extend(scan.mentions);
            inner.is_script |= of.is_if_stmt() && self.source[header].contains("__name__ ==");
        }
        self.push(statement, context);

        let mut previous_end = end_of_header;
        scan.blocks.sort_by_key(|block| block[0].start());
        for block in scan.blocks {
            // The text between two blocks has the `elif` or `except`.
            inner.seed = self.digest(TextRange::new(previous_end, block[0].start()), inner.seed);
            self.block(block, &inner);
            previous_end = block[block.len() - 1].end();
            inner.is_script = context.is_script;
        }
    }
}

fn describe_class(class: &ast::StmtClassDef, statement: &mut Statement) {
    let bases = class.bases().iter().map(last_word).filter(|it| !known_names::is_harmless_base(it));
    let bases = sorted(bases.map(Name::word));
    let has_metaclass = class.keywords().iter().any(|it| last_word(&it.value) != "ABCMeta");
    let effect = match () {
        () if has_metaclass => Effect::Unknown,
        () if bases.is_empty() => Effect::None,
        () if class.name.contains("Test") => Effect::OnTests,
        () => Effect::ByPresence,
    };
    statement.effect = statement.effect.max(effect).max(decorators_effect(&class.decorator_list));
    // A decorator or metaclass gets the class with all of its members.
    statement.mentions.extend(statement.binds.iter().map(|word| word.variable()));
    statement.kind = Kind::Class { bases };
}
