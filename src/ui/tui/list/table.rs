//! The rows on screen as a table whose columns fit what is in them.

use std::sync::Arc;

use jiff::Timestamp;

use super::columns::Cell;
use crate::model::object::{Object, age};
use crate::ui::present::diagnosis::{self, Diagnosis};
use crate::ui::present::{Line, Role, tree};

/// The header, and then a line for each row.
pub(super) fn lines(
    rows: &[(Arc<Object>, Vec<Cell>)],
    titles: &[String],
    with_namespace: bool,
    diagnosis: Option<&Diagnosis>,
    columns: usize,
    now: Timestamp,
) -> Vec<Line> {
    let cells = |(object, own): &(Arc<Object>, Vec<Cell>)| {
        let finding = diagnosis.and_then(|diagnosis| diagnosis.about(&object.key));
        let health = &object.health;
        let mark = diagnosis::mark(diagnosis, object);
        let lag = match object.generation.zip(object.observed_generation) {
            Some((generation, seen)) if seen < generation => Line::new(Role::Warning, format!("{generation}/{seen}")),
            _ => Line::new(Role::Dim, object.generation.map(|generation| generation.to_string()).unwrap_or_default()),
        };
        let own = (0..titles.len())
            .map(|at| Line::new(Role::Plain, own.get(at).map(|cell| cell.text(now)).unwrap_or_default()));
        let note = match finding {
            Some(finding) => diagnosis::badge(finding).and(Role::Dim, format!(": {}", finding.summary)),
            None => Line::new(Role::Dim, health.message.as_deref().unwrap_or_default()),
        };
        let name = mark.and(Role::Plain, object.name());
        let namespace = with_namespace.then(|| Line::new(Role::Dim, object.namespace().unwrap_or_default()));
        let age = Line::new(Role::Dim, object.created.map(|created| age(created, now)).unwrap_or_default());
        let state = Line::new(tree::role(health.state), &health.reason);
        [name].into_iter().chain(namespace).chain([state, lag]).chain(own).chain([age, note]).collect::<Vec<_>>()
    };
    let fixed = ["  NAME"].into_iter().chain(with_namespace.then_some("NAMESPACE")).chain(["HEALTH", "GEN"]);
    let header =
        fixed.chain(titles.iter().map(String::as_str)).chain(["AGE", ""]).map(|title| Line::new(Role::Dim, title));
    let table: Vec<Vec<Line>> = [header.collect()].into_iter().chain(rows.iter().map(cells)).collect();
    Line::table(table, |at| if at == 0 { columns * 3 / 5 } else { (columns / 4).max(20) })
}
