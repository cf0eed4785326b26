//! A CEL expression that the library runs as the server would, in bounded stack, memory and time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use kube::core::cel::cel::parser::{Expression, Parser};
use kube::core::cel::cel::{Context, ResolveResult, Value as Cel};

use super::amend::amend;
use super::{budget, functions};
use crate::model::schema::Schema;

/// The library parses and evaluates by recursion, with large frames. These bound the stack that it needs.
const MAX_BYTES: usize = 4096;
const MAX_NESTING: u16 = 32;
const PARSER_STACK_BYTES: usize = 64 << 20;

thread_local! {
    static FUNCTIONS: Context<'static> = functions::all();
}

#[derive(Debug)]
pub(super) struct Program {
    expression: Expression,
    is_too_slow: AtomicBool,
}

impl Program {
    /// `schema` is that of `self`.
    pub fn compile(source: &str, schema: Option<&Schema>) -> Option<Self> {
        if source.len() > MAX_BYTES {
            return None;
        }
        let parse = || {
            let parser = Parser::new().enable_optional_syntax(true).max_recursion_depth(MAX_NESTING);
            let mut expression = parser.parse(source).ok()?;
            amend(&mut expression, schema, MAX_NESTING).then(|| Self { expression, is_too_slow: false.into() })
        };
        thread::scope(|scope| {
            thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse).ok()?.join().ok()?
        })
    }

    /// `None` if it costs too much. If that was slow to find out, it is not tried again on the next resource.
    pub fn run(&self, scope: &Context) -> Option<ResolveResult> {
        if self.is_too_slow.load(Ordering::Relaxed) {
            return None;
        }
        let result = budget::within(|| scope.resolve(&self.expression));
        result.inspect_err(|overrun| self.is_too_slow.store(overrun.was_slow, Ordering::Relaxed)).ok()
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
