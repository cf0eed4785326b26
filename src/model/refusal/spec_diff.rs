//! The diff that the server adds when it refuses to update a Pod or a claim.
//!
//! It compares Go's internal types, so names are Go's and some fields sit elsewhere than in JSON.
//! Up to 1.33 it is in Go's syntax. From 1.34 it is a unified diff of JSON, in which three lines of
//! context may not reach a field's parents.

use serde_json::Value;

use super::RefusalKind;
use crate::model::fields::{FieldPath, Segment};
use crate::model::text::{Pattern, shortened};

const MAX_CHANGES: usize = 32;
const MAX_DEPTH: usize = 16;
const MAX_VALUE: usize = 120;
/// From this minor version on, `-` lines are the live object's.
const LIVE_FIRST_SINCE: u32 = 24;

/// Embedded structs, which JSON inlines.
const INLINED: [&str; 5] =
    ["VolumeSource", "ProbeHandler", "Handler", "LocalObjectReference", "EphemeralContainerCommon"];
/// Fields of a Pod's spec that the internal type keeps in its security context.
const HOISTED: [&str; 5] = ["hostNetwork", "hostPID", "hostIPC", "hostUsers", "shareProcessNamespace"];

static START: Pattern = Pattern::new(r"core\.\w+Spec\{|(?<json>@@ -\d)");
static ENTRY: Pattern = Pattern::new(r#"^(?:s?"(?<quoted>[^"]*)"|(?<bare>[A-Z]\w*)):\s*"#);
static SKIPPED: Pattern = Pattern::new(r"^\.\.\. // (?<count>\d+) identical element");
/// An unchanged line without its indent, which Loki's `logcli` takes off.
static UNINDENTED: Pattern = Pattern::new(r#"^(?:\.\.\. // \d.*|[\]})]+|"[^"]*"(?:: .*)?|.*[,{\[(])$"#);
static RUN_TOGETHER: Pattern = Pattern::new(r#"[{,\]\[@s]\s+(?:[-+]\s+)?(?:"?[A-Z]\w*"?:|\.\.\. //|\},?\s)"#);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpecDiff {
    root: FieldPath,
    /// Whether the wording is of a version whose `-` lines are known to be the live ones.
    live_first: bool,
    edits: Vec<DiffEdit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct DiffEdit {
    /// The last steps of the path: all of them when there are `depth`.
    steps: Vec<DiffStep>,
    depth: usize,
    /// The `name` of the list item around it, where the context shows it.
    item_name: Option<String>,
    minus: Option<String>,
    plus: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum DiffStep {
    Field(String),
    Item(Option<usize>),
    Inlined,
}

/// One field that the refused write would have changed. A side without a value is unset.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedChange {
    /// In JSON's names, with list items by index.
    pub path: FieldPath,
    pub live: Option<String>,
    pub submitted: Option<String>,
}

impl RefusedChange {
    pub fn is_drop(&self) -> bool {
        self.live.is_some() && self.submitted.is_none()
    }
}

/// A struct, map or list that is open at some line.
struct Open {
    step: DiffStep,
    items: usize,
    name: Option<String>,
}

#[derive(Default)]
struct DiffReader {
    open: Vec<Open>,
    edits: Vec<DiffEdit>,
    /// How many brackets a changed value has left open. Its inner lines are not changes of their own.
    inside_value: usize,
    /// The edits from this index on are of the current run of changed lines.
    run: usize,
}

impl SpecDiff {
    /// The diff that follows the reason in `text`, and where it ends.
    pub(super) fn parse(root: &FieldPath, text: &str) -> Option<(Self, usize)> {
        let start = START.first(text).filter(|start| start.before().trim_end().lines().count() <= 1)?;
        let json = start.get("json").is_some();
        let body = start.after();
        let mut reader = DiffReader::default();
        let mut length = start.span().end;
        for (index, line) in lines(body).into_iter().enumerate() {
            let unframed = line.strip_prefix('\t').unwrap_or(line).trim_end();
            if index > 0 && !reader.read(unframed, json) {
                break;
            }
            length += line.len();
        }
        let live_first = json || start.before().contains("`,`") || start.before().contains("volumeAttributesClassName");
        (!reader.edits.is_empty()).then(|| (Self { root: root.clone(), live_first, edits: reader.edits }, length))
    }

    /// The changes, located in the live object if there is one.
    ///
    /// 1.22 to 1.25 share their wording but not the order of the sides. The live object tells them
    /// apart best, since a saved log may be of another version than the server is now.
    pub fn changes(&self, live: Option<&Value>, server_minor: Option<u32>) -> Vec<RefusedChange> {
        let spec = live.and_then(|live| self.root.get(live));
        let paths: Vec<_> = self.edits.iter().map(|edit| edit.locate(spec)).collect();
        let by_value = spec.and_then(|spec| {
            self.edits.iter().zip(&paths).find_map(|(edit, path)| {
                let (minus, plus) =
                    (shows(edit.minus.as_deref(), path.get(spec)), shows(edit.plus.as_deref(), path.get(spec)));
                (minus != plus).then_some(minus)
            })
        });
        let live_first =
            self.live_first || by_value.unwrap_or(server_minor.is_none_or(|minor| minor >= LIVE_FIRST_SINCE));
        let change = |(edit, path): (&DiffEdit, FieldPath)| {
            let (live, submitted) = if live_first { (&edit.minus, &edit.plus) } else { (&edit.plus, &edit.minus) };
            let path = self.root.joined(path.segments());
            RefusedChange { path, live: live.clone(), submitted: submitted.clone() }
        };
        self.edits.iter().zip(paths).map(change).collect()
    }
}

/// A message without the unchanged lines of its diff, and without the long list of what a Pod may change.
pub(super) fn without_context(message: String, cause: &RefusalKind) -> String {
    if !matches!(cause, RefusalKind::Invalid(errors) if errors.iter().any(|error| error.diff.is_some())) {
        return message;
    }
    let mut lines = message.lines();
    let first = lines.next().unwrap_or_default();
    let first = first
        .split_once(" `spec.")
        .filter(|_| message.contains('\n'))
        .map_or_else(|| first.to_owned(), |(start, _)| format!("{start} …"));
    let changed = lines
        .map(str::trim)
        .filter(|line| line.starts_with(['-', '+']))
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    [first].into_iter().chain(changed).collect::<Vec<_>>().join("\n")
}

/// The lines of a diff, also where a log has replaced its line breaks with spaces.
fn lines(body: &str) -> Vec<&str> {
    if body.lines().next().is_none_or(|first| first.len() < 32) {
        return body.split_inclusive('\n').collect();
    }
    // The first line is the rest of the diff's opening, of which Go's form has none.
    let (mut lines, mut rest) = (Vec::from_iter(body.starts_with(' ').then_some("")), body);
    while let Some((line, after)) =
        RUN_TOGETHER.first(rest).and_then(|found| rest.split_at_checked(found.span().start + 1))
    {
        lines.push(line);
        rest = after;
    }
    lines.push(rest);
    lines
}

impl DiffReader {
    /// Takes one line, and says whether it belongs to the diff.
    fn read(&mut self, line: &str, json: bool) -> bool {
        if line.starts_with("@@") {
            (self.open, self.inside_value) = (Vec::new(), 0);
            return true;
        }
        let marked = line
            .trim_start()
            .split_at_checked(1)
            .filter(|(mark, rest)| matches!(*mark, "-" | "+") && rest.starts_with([' ', '\t']));
        let unchanged = || line.strip_prefix(' ').or_else(|| UNINDENTED.is_in(line).then_some(line));
        let Some((mark, indented)) = marked.or_else(|| Some((" ", unchanged()?))) else {
            return false;
        };
        let content = indented.trim_start();
        let opens = content.ends_with(['{', '[', '(']);
        let closes = content.starts_with(['}', ']', ')']);
        if mark != " " && self.inside_value > 0 {
            self.inside_value = (self.inside_value + usize::from(opens)).saturating_sub(usize::from(closes));
            return true;
        }
        if mark == " " {
            (self.inside_value, self.run) = (0, self.edits.len());
        }
        if closes {
            return self.open.pop().is_some() || json || !content.starts_with('}') || mark != " ";
        }
        if let Some(skipped) = content.starts_with("...").then(|| SKIPPED.first(content)) {
            let count = skipped.and_then(|found| found.get("count")?.parse().ok()).unwrap_or(0);
            self.count_items(count);
            return true;
        }
        let entry = ENTRY.first(content);
        let value = entry.as_ref().map_or(content, |entry| entry.after()).trim_end_matches(',');
        let step = match entry.as_ref().map(|entry| (entry.get("bare"), entry.get("quoted"))) {
            Some((Some(name), _)) => field_step(name),
            Some((_, Some(name))) if json => field_step(name),
            Some((_, key)) => DiffStep::Field(key.unwrap_or_default().to_owned()),
            None => DiffStep::Item(self.open.last().filter(|_| !json).map(|list| list.items)),
        };
        if matches!(step, DiffStep::Item(_)) && mark != "+" {
            self.count_items(1);
        }
        if mark != " " {
            let depth = if json { indented.len() - content.len() } else { self.open.len() + 1 };
            self.edit(mark == "-", step, depth, value);
            self.inside_value = usize::from(opens);
        } else if opens {
            self.open.push(Open { step, items: 0, name: None });
        } else if let Some(item) = self.open.last_mut().filter(|_| step == DiffStep::Field("name".into())) {
            item.name = scalar(value);
        }
        self.open.len() < MAX_DEPTH
    }

    fn count_items(&mut self, count: usize) {
        if let Some(list) = self.open.last_mut() {
            list.items = list.items.saturating_add(count);
        }
    }

    fn edit(&mut self, minus: bool, step: DiffStep, depth: usize, value: &str) {
        let mut steps: Vec<_> = self.open.iter().map(|open| open.step.clone()).collect();
        // An item that comes or goes is a change of its list.
        let depth = if matches!(step, DiffStep::Item(_)) && !steps.is_empty() {
            depth.saturating_sub(1)
        } else {
            steps.push(step);
            depth
        };
        let known = self.edits.iter().skip(self.run).position(|edit| edit.steps == steps).map(|at| at + self.run);
        if known.is_none() && self.edits.len() < MAX_CHANGES {
            let item_name = self.open.last().and_then(|item| item.name.clone());
            self.edits.push(DiffEdit { steps: steps.clone(), depth, item_name, minus: None, plus: None });
        }
        if let Some(edit) = self.edits.iter_mut().skip(self.run).find(|edit| edit.steps == steps) {
            *(if minus { &mut edit.minus } else { &mut edit.plus }) = scalar(value);
        }
    }
}

fn field_step(go_name: &str) -> DiffStep {
    if INLINED.contains(&go_name) {
        return DiffStep::Inlined;
    }
    // `DNSConfig` is `dnsConfig`: the last capital of a run opens the next word.
    let capitals = go_name.bytes().take_while(u8::is_ascii_uppercase).count();
    let lowered = if capitals > 1 && capitals < go_name.len() { capitals - 1 } else { capitals };
    let (start, rest) = go_name.split_at_checked(lowered).unwrap_or(("", go_name));
    DiffStep::Field(start.to_ascii_lowercase() + rest)
}

/// A value without Go's syntax around it, `{…}` for a compound one, and `None` if it is unset.
fn scalar(value: &str) -> Option<String> {
    let value = value.trim_start_matches('&');
    let value = value.strip_prefix("s\"").unwrap_or(value).trim_matches('"');
    match value {
        "nil" | "null" | "" | "{}" | "[]" => None,
        _ if value.ends_with(['{', '[', '}', ']', '(']) => Some("{…}".to_owned()),
        _ => Some(shortened(value, MAX_VALUE)),
    }
}

/// Whether one side of the diff shows this live value.
fn shows(side: Option<&str>, live: Option<&Value>) -> bool {
    match (side, live) {
        (None, live) => live.is_none(),
        (Some(side), None) => matches!(side, "false" | "0"),
        (Some(side), Some(Value::String(live))) => side == live,
        (Some(side), Some(Value::Array(_) | Value::Object(_))) => side == "{…}",
        (Some(side), Some(live)) => side.parse::<Value>().is_ok_and(|side| side == *live),
    }
}

impl DiffEdit {
    /// The path below the spec.
    fn locate(&self, spec: Option<&Value>) -> FieldPath {
        let steps: Vec<_> = self.steps.iter().filter(|step| **step != DiffStep::Inlined).collect();
        if let Some(DiffStep::Field(name)) = steps.last()
            && HOISTED.contains(&name.as_str())
        {
            return FieldPath::of([name]);
        }
        let whole = self.steps.len() >= self.depth;
        let mut found = Vec::new();
        if let Some(spec) = spec {
            self.search(spec, &steps, whole, &mut FieldPath::root(), &mut found);
        }
        let best = found.into_iter().rev().max_by_key(|(score, _)| *score).map(|(_, path)| path);
        best.unwrap_or_else(|| {
            let segment = |step: &&DiffStep| match step {
                DiffStep::Field(name) => Segment::field(name),
                DiffStep::Item(index) => Segment::Index(index.unwrap_or(0)),
                DiffStep::Inlined => Segment::Index(0),
            };
            steps.iter().skip_while(|step| matches!(step, DiffStep::Item(_))).map(segment).collect()
        })
    }

    /// Scores every place at or below `value` from which `steps` lead to the changed field.
    fn search(
        &self,
        value: &Value,
        steps: &[&DiffStep],
        here_only: bool,
        path: &mut FieldPath,
        found: &mut Vec<(usize, FieldPath)>,
    ) {
        self.follow(value, steps, path, found);
        if here_only || path.segments().len() + steps.len() >= self.depth.min(MAX_DEPTH) {
            return;
        }
        for (segment, child) in children(value) {
            path.push(segment);
            self.search(child, steps, false, path, found);
            path.pop();
        }
    }

    fn follow(&self, value: &Value, steps: &[&DiffStep], path: &FieldPath, found: &mut Vec<(usize, FieldPath)>) {
        match steps {
            [DiffStep::Field(name)] if value.is_object() => {
                let live =
                    children(value).find(|(key, _)| key.as_field().is_some_and(|key| key.eq_ignore_ascii_case(name)));
                let held = live.as_ref().map(|(_, live)| *live);
                let marks = [
                    (
                        8,
                        self.item_name.is_some()
                            && value.get("name").and_then(Value::as_str) == self.item_name.as_deref(),
                    ),
                    (4, shows(self.minus.as_deref(), held) || shows(self.plus.as_deref(), held)),
                    (2, path.segments().len() + 1 == self.depth),
                    (3, held.is_some()),
                ];
                let score = marks.iter().filter(|(_, met)| *met).map(|(weight, _)| weight).sum();
                found.push((score, path.child(live.map_or_else(|| Segment::field(name), |(key, _)| key))));
            }
            [step, rest @ ..] => {
                let fits = |segment: &Segment| match (step, segment) {
                    (DiffStep::Field(name), Segment::Field(key)) => name.eq_ignore_ascii_case(key),
                    (DiffStep::Item(wanted), Segment::Index(index)) => wanted.is_none_or(|wanted| wanted == *index),
                    _ => false,
                };
                for (segment, child) in children(value).filter(|(segment, _)| fits(segment)) {
                    self.follow(child, rest, &path.child(segment), found);
                }
            }
            [] => {}
        }
    }
}

fn children(value: &Value) -> impl Iterator<Item = (Segment, &Value)> {
    let fields = value.as_object().into_iter().flatten().map(|(name, child)| (Segment::field(name), child));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, child)| (Segment::Index(index), child));
    fields.chain(items)
}
