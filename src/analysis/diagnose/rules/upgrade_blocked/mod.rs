//! `upgrade-blocked`: the operator's own upgrade cannot finish, or will not work once it has.

mod helm;
mod olm;
mod rights;

use crate::analysis::diagnose::{Context, Sink};

pub fn check(context: &Context, sink: &mut Sink) {
    olm::check(context, sink);
    helm::check(context, sink);
    rights::check(context, sink);
}
