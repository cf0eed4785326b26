//! A kind's own columns, as `kubectl get` would print them.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::analysis::store::{Gap, Lookup, Query, Question, Resource, View};
use crate::analysis::{definitions, drift};
use crate::model::object::jsonpath::JsonPath;
use crate::model::object::{Object, age, items, text, timestamp};

#[derive(Clone, Default, PartialEq)]
pub(in crate::ui::tui) struct Columns {
    pub(super) titles: Vec<String>,
    source: CellSource,
    /// The first flag of the kind's CRD.
    pub(super) drift: Option<String>,
    pub(super) loading: bool,
}

#[derive(Clone, PartialEq)]
enum CellSource {
    /// Each column's path, and whether it is a date.
    Paths(Vec<(Option<JsonPath>, bool)>),
    /// The server's own cells, by the object's name.
    Server(Arc<HashMap<String, Vec<String>>>),
}

impl Default for CellSource {
    fn default() -> Self {
        Self::Paths(Vec::new())
    }
}

#[derive(Clone, PartialEq)]
pub(super) enum Cell {
    Text(String),
    Time(Timestamp),
}

impl Cell {
    pub fn text(&self, now: Timestamp) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Time(time) if *time > now => format!("in {}", age(now, *time)),
            Self::Time(time) => age(*time, now),
        }
    }
}

fn plain(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    text.chars().take(200).collect()
}

impl Columns {
    pub(super) fn read(view: &View, resource: &Resource, query: &Query) -> Self {
        if resource.kind.is_built_in() {
            return Self::default();
        }
        let version = query.version.as_deref().unwrap_or(resource.version());
        match view.find(Query::crd_outline(&resource.full_name())) {
            Lookup::Found(crd) => {
                let Some(crd) = definitions::parsed(view, &crd) else { return Self::default() };
                let all = crd.version(version).into_iter().flat_map(|version| &version.columns);
                let shown: Vec<_> = all
                    .filter(|column| column.priority == 0 && column.json_path != ".metadata.creationTimestamp")
                    .collect();
                Self {
                    titles: shown.iter().map(|column| column.name.to_uppercase()).collect(),
                    source: CellSource::Paths(
                        shown.iter().map(|column| (JsonPath::parse(&column.json_path), column.ty == "date")).collect(),
                    ),
                    drift: drift::flags(&crd).first().map(ToString::to_string),
                    loading: false,
                }
            }
            Lookup::Unknown(gap)
                if gap.is_forbidden() && query.namespace.is_some() && view.held(query) <= super::LONG =>
            {
                Self::from_server(view, resource.path(version, query.namespace.as_deref(), None), query)
            }
            lookup => Self { loading: matches!(lookup, Lookup::Unknown(Gap::Loading)), ..Self::default() },
        }
    }

    /// Without the right to read the CRD, only the server knows the columns' paths.
    fn from_server(view: &View, path: String, query: &Query) -> Self {
        let as_of = view.list(query.clone()).objects.iter().fold(0, |stamp, object| stamp ^ object.content_stamp());
        let table = match view.ask(Question::Table { path, as_of }) {
            Ok(table) => table,
            Err(gap) => return Self { loading: gap == Gap::Loading, ..Self::default() },
        };
        let definitions = items(&table.body["columnDefinitions"]).iter().enumerate().skip(1);
        let shown: Vec<_> =
            definitions.filter(|(_, column)| column["priority"] == 0 && column["name"] != "Age").collect();
        let row =
            |row: &Value| (plain(&row["cells"][0]), shown.iter().map(|(at, _)| plain(&row["cells"][at])).collect());
        Self {
            titles: shown.iter().map(|(_, column)| text(&column["name"]).to_uppercase()).collect(),
            source: CellSource::Server(Arc::new(items(&table.body["rows"]).iter().map(row).collect())),
            ..Self::default()
        }
    }

    pub(super) fn cells(&self, object: &Object) -> Vec<Cell> {
        match &self.source {
            CellSource::Server(rows) => {
                rows.get(object.name()).into_iter().flatten().cloned().map(Cell::Text).collect()
            }
            CellSource::Paths(paths) if paths.is_empty() => Vec::new(),
            CellSource::Paths(paths) => {
                let value = object.value();
                let cell = |(path, is_date): &(Option<JsonPath>, bool)| {
                    // The server, too, prints only the first match.
                    let found =
                        path.as_ref().and_then(|path| path.find(&value).first().copied()).unwrap_or(&Value::Null);
                    timestamp(found).filter(|_| *is_date).map_or_else(|| Cell::Text(plain(found)), Cell::Time)
                };
                paths.iter().map(cell).collect()
            }
        }
    }
}
