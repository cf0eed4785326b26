//! A CEL expression, amended so that the library runs it as the server would, in bounded stack and time.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use kube::core::cel::KubeCelExt;
use kube::core::cel::cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use kube::core::cel::cel::extractors::This;
use kube::core::cel::cel::parser::{Expression, Parser};
use kube::core::cel::cel::{Context, FunctionContext, ResolveResult, Value as Cel, functions};

use super::pattern::SchemaPattern;

/// The library parses and evaluates by recursion, with large frames. These bound the stack that it needs.
const MAX_BYTES: usize = 4096;
const MAX_NESTING: u16 = 32;
const PARSER_STACK_BYTES: usize = 64 << 20;
/// Steps cannot be counted in place of time: the library may copy a whole list in one.
const MAX_TIME: Duration = Duration::from_secs(1);
const MAX_PATTERNS: usize = 256;
/// What every loop asks before each turn. No rule can spell it.
const IN_TIME: &str = "@in_time";

thread_local! {
    static FUNCTIONS: Context<'static> = functions();
    static PATTERNS: RefCell<HashMap<Arc<String>, SchemaPattern>> = RefCell::default();
    /// When the present run began, or `None` once one of its loops was cut short.
    static STARTED: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[derive(Debug)]
pub(super) struct Program {
    expression: Expression,
    is_too_slow: AtomicBool,
}

impl Program {
    pub fn compile(source: &str) -> Option<Self> {
        if source.len() > MAX_BYTES {
            return None;
        }
        let parse = || {
            let parser = Parser::new().enable_optional_syntax(true).max_recursion_depth(MAX_NESTING);
            let mut expression = parser.parse(source).ok()?;
            amend(&mut expression, MAX_NESTING).then(|| Self { expression, is_too_slow: false.into() })
        };
        thread::scope(|scope| {
            thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse).ok()?.join().ok()?
        })
    }

    /// `None` if it ran out of time, now or on an earlier value: each of many resources could cost as much.
    pub fn run(&self, scope: &Context) -> Option<ResolveResult> {
        if self.is_too_slow.load(Ordering::Relaxed) {
            return None;
        }
        STARTED.set(Some(Instant::now()));
        let result = scope.resolve(&self.expression);
        if STARTED.get().is_none() {
            self.is_too_slow.store(true, Ordering::Relaxed);
            return None;
        }
        Some(result)
    }
}

/// Calls `run` with a scope that has Kubernetes' functions and one variable.
pub(super) fn with_variable<T>(name: &str, value: Cel, run: impl FnOnce(&Context) -> T) -> T {
    FUNCTIONS.with(|functions| {
        let mut scope = functions.new_inner_scope();
        scope.add_variable_from_value(name, value);
        run(&scope)
    })
}

fn is_in_time() -> bool {
    STARTED.set(STARTED.get().filter(|started| started.elapsed() < MAX_TIME));
    STARTED.get().is_some()
}

fn call(name: &str, args: Vec<Expression>) -> Expr {
    Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args })
}

fn node(expr: Expr) -> Expression {
    Expression { id: 0, expr }
}

/// Whether an amended expression selects through `?`.
fn is_optional(expression: &Expression) -> bool {
    let Expr::Call(call) = &expression.expr else { return false };
    call.func_name == operators::OPT_INDEX
        || (call.func_name == operators::INDEX && call.args.first().is_some_and(is_optional))
}

/// False for what cannot be run safely. The parser's own limit on depth counts brackets, but not a chain
/// such as `1 + 1 + 1`.
fn amend(expression: &mut Expression, depth: u16) -> bool {
    let Some(left) = depth.checked_sub(1) else { return false };
    let fits = |child: &mut Expression| amend(child, left);
    match &mut expression.expr {
        // `lists.range` makes a list of any length in one step.
        Expr::Call(call) if call.func_name == "range" => false,
        Expr::Call(call) => {
            // The library's `a.?b` fails where `b` is absent. Its `a[?'b']` does not.
            if call.func_name == operators::OPT_SELECT {
                call.func_name = operators::OPT_INDEX.to_owned();
            }
            call.target.as_deref_mut().into_iter().chain(&mut call.args).all(fits)
        }
        Expr::Select(select) => {
            if !fits(&mut select.operand) {
                return false;
            }
            // Its `a.?b.c` is always false, while `a.?b['c']` is optional in turn.
            if is_optional(&select.operand) {
                if select.test {
                    return false;
                }
                let name = node(Expr::Literal(LiteralValue::String(select.field.as_str().into())));
                expression.expr = call(operators::INDEX, vec![std::mem::take(&mut *select.operand), name]);
            }
            true
        }
        Expr::Comprehension(each) => {
            let goes_on = std::mem::take(&mut each.loop_cond);
            each.loop_cond = node(call(operators::LOGICAL_AND, vec![node(call(IN_TIME, Vec::new())), goes_on]));
            fits(&mut each.iter_range) && fits(&mut each.loop_step)
        }
        Expr::List(list) => list.elements.iter_mut().all(fits),
        Expr::Map(map) => map.entries.iter_mut().all(|entry| match &mut entry.expr {
            EntryExpr::MapEntry(entry) => fits(&mut entry.key) && fits(&mut entry.value),
            EntryExpr::StructField(_) => false,
        }),
        Expr::Ident(_) | Expr::Literal(_) => true,
        Expr::Struct(_) | Expr::Unspecified => false,
    }
}

/// The library's `size` counts a string's bytes, and its `matches` compiles the pattern on every call.
fn functions() -> Context<'static> {
    let mut context = Context::default().with_all();
    context.add_function(IN_TIME, is_in_time);
    context.add_function("size", |call: &FunctionContext, This(this): This<Cel>| match this {
        Cel::String(text) => Ok(text.chars().count() as i64),
        other => functions::size(call, This(other)),
    });
    context.add_function("matches", |call: &FunctionContext, This(text): This<Arc<String>>, source: Arc<String>| {
        PATTERNS.with_borrow_mut(|patterns| {
            if patterns.len() > MAX_PATTERNS {
                patterns.clear();
            }
            let pattern = patterns.entry(source).or_insert_with_key(|source| SchemaPattern::new(source.to_string()));
            pattern.matches(&text).ok_or_else(|| call.error("not a pattern"))
        })
    });
    context
}
