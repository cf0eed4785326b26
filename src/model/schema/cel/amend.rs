//! Rewrites a parsed rule, so that the library gives the server's answer and keeps to the budget.

use kube::core::cel::cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use kube::core::cel::cel::parser::Expression;

use super::budget::{CHARGE, GOES_ON, MAX_CHARGE};
use super::functions::{IN_ZONE, SAME_ITEMS, TIME_PARTS, UNION, USUAL_AMOUNT, WITHOUT_BUILD};
use super::identifiers;
use crate::model::schema::{ListType, Schema};
use crate::model::text::Pattern;

/// The functions whose result and work are no larger than their operands, and that evaluate each only once.
const CHEAP: &str = "size matches contains startsWith endsWith lowerAscii upperAscii trim int uint double string bytes \
    duration timestamp hasValue value or orValue";
/// The most bytes in an operand of any other function. It may compare each part with each, or make a value of each byte.
const MAX_OPERAND: usize = 64 << 10;
/// The most in what `replace` and `join` may put between any two bytes.
const MAX_FILLER: usize = 256;
/// The names before the dot of functions such as `sets.contains`.
const NAMESPACES: &str = "sets lists math format optional strings base64 jsonpatch ip";
/// A variable may have one of those names, and these are never in a namespace.
const COSTLY_METHODS: &str = "replace join split find findAll format distinct indexOf lastIndexOf";

/// False for what cannot be run safely, or not as the server would.
pub(super) fn amend(expression: &mut Expression, schema: Option<&Schema>, depth: u16) -> bool {
    Variables(vec![("self".to_owned(), schema)]).amend(expression, depth)
}

/// Those in scope, innermost last, each with its schema.
struct Variables<'s>(Vec<(String, Option<&'s Schema>)>);

impl<'s> Variables<'s> {
    /// The parser's own limit on depth counts brackets, but not a chain such as `1 + 1 + 1`.
    fn amend(&mut self, expression: &mut Expression, depth: u16) -> bool {
        let Some(left) = depth.checked_sub(1) else { return false };
        match &mut expression.expr {
            Expr::Call(call) => !self.differs(call) && self.follow_list_types(call) && self.amend_call(call, left),
            Expr::Select(select) => {
                if !self.amend(&mut select.operand, left) {
                    return false;
                }
                // The library's `a.?b.c` is always false, while `a.?b['c']` is optional in turn.
                if is_optional(&select.operand) {
                    if select.test {
                        return false;
                    }
                    let operands = vec![std::mem::take(&mut *select.operand), string(&select.field)];
                    *expression = call(operators::INDEX, operands);
                }
                true
            }
            Expr::Comprehension(each) => {
                let goes_on = vec![call(GOES_ON, Vec::new()), std::mem::take(&mut each.loop_cond)];
                each.loop_cond = call(operators::LOGICAL_AND, goes_on);
                let items = self.schema_of(&each.iter_range).and_then(|list| list.items.as_deref());
                let range_fits = self.amend(&mut each.iter_range, left);
                self.0.push((each.iter_var.clone(), items));
                let step_fits = self.amend(&mut each.loop_step, left);
                self.0.pop();
                range_fits && step_fits
            }
            Expr::List(list) => list.elements.iter_mut().all(|item| self.build_from(item, left)),
            Expr::Map(map) => map.entries.iter_mut().all(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.build_from(&mut entry.key, left) && self.build_from(&mut entry.value, left)
                }
                EntryExpr::StructField(_) => false,
            }),
            Expr::Ident(_) | Expr::Literal(_) => true,
            Expr::Struct(_) | Expr::Unspecified => false,
        }
    }

    fn amend_call(&mut self, call: &mut CallExpr, depth: u16) -> bool {
        static WIDE: Pattern = Pattern::new(r"%\.\d{3}");
        // The library's `a.?b` fails where `b` is absent. Its `a[?'b']` does not.
        if call.func_name == operators::OPT_SELECT {
            call.func_name = operators::OPT_INDEX.to_owned();
        }
        let (name, args) = (call.func_name.as_str(), &mut call.args);
        let is_namespace = |target: &Expression| {
            matches!(&target.expr, Expr::Ident(word) if is_among(word, NAMESPACES)) && !is_among(name, COSTLY_METHODS)
        };
        let is_qualified = call.target.as_deref().is_some_and(is_namespace);
        let mut target = call.target.as_deref_mut().filter(|_| !is_qualified);
        match (name, &mut target, args.as_mut_slice()) {
            // These make a list or a number of any length in one step.
            ("range", ..) => return false,
            ("format", Some(text), _) if literal(text).is_none_or(|text| WIDE.is_in(text)) => return false,
            ("quantity", None, [text]) => *text = self::call(USUAL_AMOUNT, vec![std::mem::take(text)]),
            ("semver", None, [text, ..]) => *text = self::call(WITHOUT_BUILD, vec![std::mem::take(text)]),
            (_, Some(time), _) if is_among(name, TIME_PARTS) => {
                **time = self::call(IN_ZONE, vec![std::mem::take(time), args.pop().unwrap_or_else(|| string("UTC"))]);
            }
            _ => {}
        }
        let is_operator =
            name.starts_with(['_', '!', '-']) || [operators::IN, operators::NOT_STRICTLY_FALSE].contains(&name);
        if name == operators::ADD {
            args.iter_mut().all(|operand| self.build_from(operand, depth))
        } else if is_operator || is_among(name, CHEAP) && !is_qualified {
            target.into_iter().chain(args).all(|operand| self.amend(operand, depth))
        } else {
            let limit = if matches!(name, "replace" | "join") { MAX_FILLER } else { MAX_OPERAND };
            target.is_none_or(|target| self.charge(target, MAX_OPERAND, depth))
                && args.iter_mut().all(|operand| self.charge(operand, limit, depth))
        }
    }

    /// Amends a part of a sum, a list or a map. One that is itself such has paid for its own parts.
    fn build_from(&mut self, part: &mut Expression, depth: u16) -> bool {
        let is_paid = match &part.expr {
            Expr::Literal(value) => !matches!(value, LiteralValue::String(_) | LiteralValue::Bytes(_)),
            Expr::List(_) | Expr::Map(_) => true,
            Expr::Call(call) => call.func_name == operators::ADD,
            // What a loop has gathered so far.
            Expr::Ident(name) => name.starts_with('@'),
            _ => false,
        };
        if is_paid { self.amend(part, depth) } else { self.charge(part, MAX_CHARGE, depth) }
    }

    fn charge(&mut self, operand: &mut Expression, limit: usize, depth: u16) -> bool {
        let is_leaf = matches!(operand.expr, Expr::Ident(_) | Expr::Literal(_));
        let fits = is_leaf || self.amend(operand, depth.saturating_sub(1));
        let limit = node(Expr::Literal(LiteralValue::Int((limit as i64).into())));
        *operand = call(CHARGE, vec![std::mem::take(operand), limit]);
        fits
    }

    /// Whether the library's answer may not be the server's, in a way that is too rare to mend.
    fn differs(&self, call: &CallExpr) -> bool {
        let is_url = |side: &Expression| matches!(&side.expr, Expr::Call(call) if call.func_name == "url");
        match (call.func_name.as_str(), call.args.as_slice()) {
            ("isInteger" | "asInteger", _) => true,
            ("split", [separator, ..]) => literal(separator) == Some(""),
            ("string", [value]) => self.schema_of(value).is_some_and(|its| its.format.as_deref() == Some("duration")),
            (operators::EQUALS | operators::NOT_EQUALS, [left, _]) => {
                is_url(left) || self.schema_of(left).is_none() && self.may_be_unordered(left)
            }
            (operators::IN, [left, _]) => self.may_be_unordered(left),
            _ => false,
        }
    }

    fn may_be_unordered(&self, expression: &Expression) -> bool {
        let any = |parts: &[Expression]| parts.iter().any(|part| self.schema_of(part).is_some_and(is_unordered));
        match &expression.expr {
            Expr::List(list) => any(&list.elements),
            Expr::Call(call) if call.func_name == operators::CONDITIONAL => any(&call.args),
            _ => self.schema_of(expression).is_some_and(is_unordered),
        }
    }

    /// On the left of `==` or `+`, the server takes a list of type set or map as one that has no order.
    fn follow_list_types(&self, call: &mut CallExpr) -> bool {
        let [left, right] = call.args.as_slice() else { return true };
        let Some(schema) = self.schema_of(left).filter(|_| !matches!(right.expr, Expr::Literal(_))) else {
            return true;
        };
        let is_equality = [operators::EQUALS, operators::NOT_EQUALS].contains(&call.func_name.as_str());
        if is_equality && has_unordered_part(schema) {
            return false;
        }
        match (call.func_name.as_str(), &schema.list_type) {
            (operators::ADD, ListType::Map(_)) => return false,
            (operators::ADD, ListType::Set) => call.func_name = UNION.to_owned(),
            (operators::EQUALS, ListType::Set | ListType::Map(_)) => call.func_name = SAME_ITEMS.to_owned(),
            (operators::NOT_EQUALS, ListType::Set | ListType::Map(_)) => {
                call.args = vec![self::call(SAME_ITEMS, std::mem::take(&mut call.args))];
                call.func_name = operators::LOGICAL_NOT.to_owned();
            }
            _ => {}
        }
        true
    }

    /// The schema of what an expression that is not yet amended selects.
    fn schema_of(&self, expression: &Expression) -> Option<&'s Schema> {
        let field = |object: &'s Schema, name: &str| {
            let declared = object.properties.iter().find(|(its, _)| identifiers(its).iter().any(|its| its == name));
            declared.map(|(_, field)| &**field).or(object.additional.as_deref())
        };
        match &expression.expr {
            Expr::Ident(name) => self.0.iter().rfind(|(its, _)| its == name)?.1,
            Expr::Select(select) if !select.test => field(self.schema_of(&select.operand)?, &select.field),
            Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
                (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [whole, key]) => {
                    let whole = self.schema_of(whole)?;
                    whole.items.as_deref().or_else(|| field(whole, literal(key).unwrap_or_default()))
                }
                (operators::ADD, [left, _]) => self.schema_of(left),
                ("value" | "orValue", _) => self.schema_of(call.target.as_deref()?),
                _ => None,
            },
            _ => None,
        }
    }
}

fn has_unordered_part(schema: &Schema) -> bool {
    let mut parts = schema.properties.values().chain(&schema.additional).chain(&schema.items);
    parts.any(|part| is_unordered(part))
}

/// Whether it is a set or a map list, or holds one.
fn is_unordered(schema: &Schema) -> bool {
    schema.list_type != ListType::Atomic || has_unordered_part(schema)
}

/// Whether an amended expression selects through `?`.
fn is_optional(expression: &Expression) -> bool {
    let Expr::Call(call) = &expression.expr else { return false };
    call.func_name == operators::OPT_INDEX
        || (call.func_name == operators::INDEX && call.args.first().is_some_and(is_optional))
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

fn literal(expression: &Expression) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &expression.expr { Some(text.inner()) } else { None }
}

fn string(text: &str) -> Expression {
    node(Expr::Literal(LiteralValue::String(text.into())))
}

fn call(name: &str, args: Vec<Expression>) -> Expression {
    node(Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args }))
}

fn node(expr: Expr) -> Expression {
    Expression { id: 0, expr }
}
