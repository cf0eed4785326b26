//! The rules about state and about writers, one to a file. Those about writers share `writers`.

mod definitions;
mod dropped_field;
mod field_fight;
mod hot_loop;
mod invalid_owner;
mod list_replaced;
mod missing_reference;
mod not_reconciled;
mod operator_down;
mod out_of_sync;
mod paused;
mod rollout_stuck;
mod stale_manager;
mod status_not_served;
mod stuck_finalizer;
mod unexplained;
mod upgrade_blocked;
mod writers;

pub(super) use definitions::check as definitions;
pub(super) use operator_down::check as operator_down;

use super::{Context, Sink};

pub(super) fn check(context: &Context, sink: &mut Sink) {
    let rules = [
        paused::check,
        invalid_owner::check,
        missing_reference::check,
        status_not_served::check,
        upgrade_blocked::check,
        stuck_finalizer::check,
        operator_down::check,
        rollout_stuck::check,
        stale_manager::check,
        out_of_sync::check,
        not_reconciled::check,
        unexplained::check,
    ];
    rules.into_iter().for_each(|rule| rule(context, sink));
    let stories = writers::stories(context);
    let rules = [dropped_field::check, list_replaced::check, field_fight::check, hot_loop::check];
    rules.into_iter().for_each(|rule| rule(context, &stories, sink));
}
