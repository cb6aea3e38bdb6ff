//! Questions about single expressions.

use ruff_python_ast::{self as ast, Expr};

use super::known_names;
use super::name::Name;

/// The last identifier of `a.b`, `a.b()` or `a.b[c]`.
pub fn last_word(expr: &Expr) -> &str {
    match expr {
        Expr::Name(name) => name.id.as_str(),
        Expr::Attribute(attribute) => attribute.attr.as_str(),
        Expr::Call(call) => last_word(&call.func),
        Expr::Subscript(subscript) => last_word(&subscript.value),
        _ => "",
    }
}

/// Whether the expression is `mark.NAME` or a call of it.
pub fn is_mark(expr: &Expr) -> bool {
    match expr {
        Expr::Call(call) => is_mark(&call.func),
        Expr::Attribute(attribute) => last_word(&attribute.value) == "mark",
        _ => false,
    }
}

/// Whether the value needs no code to run, not even a property's or an operator's.
pub fn is_plain(value: &Expr) -> bool {
    value.is_name_expr() || value.is_literal_expr()
}

/// Whether the value is a display, a comprehension, or a call of what is named like a class.
pub fn is_new_object(value: &Expr) -> bool {
    match value {
        Expr::Call(call) => {
            let name = last_word(&call.func);
            known_names::is_container(name) || name.starts_with(char::is_uppercase)
        }
        Expr::Dict(_) | Expr::List(_) | Expr::Set(_) => true,
        _ => matches!(value, Expr::DictComp(_) | Expr::ListComp(_) | Expr::SetComp(_)),
    }
}

/// The object on which a method is called. In `dict.update(self, other)`, that is `self`.
pub fn receiver<'a>(call: &'a ast::ExprCall, method: &'a ast::ExprAttribute) -> &'a Expr {
    let class = method.value.as_name_expr().filter(|name| known_names::is_container(&name.id));
    class.and(call.arguments.args.first()).unwrap_or(&method.value)
}

/// The word for the module of a `from` import.
pub fn source_module(import: &ast::StmtImportFrom) -> Name {
    import.module.as_ref().map_or(Name::PACKAGE, |module| Name::word(last_part(module)))
}

pub fn last_part(dotted: &str) -> &str {
    dotted.rsplit('.').next().unwrap_or(dotted)
}
