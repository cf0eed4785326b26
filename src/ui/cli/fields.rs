//! `fields`: who manages each field of an object.

use jiff::Timestamp;
use serde::Serialize;

use super::args::{Global, TargetArgs};
use super::session::Session;
use super::{Outcome, output};
use crate::analysis::definitions;
use crate::model::fields::{self, FieldPath, ManagedEntry, Manager};
use crate::model::object::ObjectRef;
use crate::ui::present::fields::{Options, lines};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl operand fields deploy/web -n shop\n  kubectl operand fields deploy/web -n shop -o json"
)]
pub(super) struct FieldsArgs {
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Serialize)]
struct FieldsOutput<'a> {
    object: ObjectRef,
    fields: Vec<Field<'a>>,
}

#[derive(Serialize)]
struct Field<'a> {
    path: &'a FieldPath,
    managers: Vec<HolderOutput<'a>>,
    /// Named by managedFields, but not in the object.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    absent: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HolderOutput<'a> {
    #[serde(flatten)]
    manager: &'a Manager,
    api_version: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
}

pub(super) async fn run(args: FieldsArgs, global: &Global) -> anyhow::Result<Outcome> {
    let mut session = Session::open(global).await?;
    let object = session.object(&args.target).await?;
    let value = object.value();
    let (ownership, now) = session.settle(|view| (definitions::ownership(view, &object, &value), view.now())).await;
    let rows = fields::blame(&value, &ownership);
    let absent = fields::absent(&rows, &ownership);
    let present =
        rows.iter().filter(|row| row.is_unit && !row.is_untracked()).map(|row| field(&row.path, &row.holders, false));
    let fields = present.chain(absent.iter().map(|(path, holders)| field(path, holders, true))).collect();
    let text = || lines(&object.key, &value, &ownership, &Options::default(), output::columns().unwrap_or(200), now);
    output::result(global, &FieldsOutput { object: object.reference(), fields }, text)?;
    Ok(Outcome::Clean)
}

fn field<'a>(path: &'a FieldPath, holders: &[&'a ManagedEntry], absent: bool) -> Field<'a> {
    let holder = |entry: &&'a ManagedEntry| HolderOutput {
        manager: &entry.manager,
        api_version: &entry.api_version,
        time: entry.time,
    };
    Field { path, managers: holders.iter().map(holder).collect(), absent }
}
