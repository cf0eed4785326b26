//! The part of kubectl's JSONPath that printer columns use.

use serde_json::Value;

use super::items;

#[derive(Clone, Debug, PartialEq)]
enum PathStep {
    Field(String),
    Index(i64),
    Slice(Option<i64>, Option<i64>),
    All,
    Descend,
    Filter(JsonPath, Option<(&'static str, Value)>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JsonPath(Vec<PathStep>);

/// Longer than any real column, and short enough that nested filters cannot exhaust the stack.
const LONGEST: usize = 500;

impl JsonPath {
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > LONGEST {
            return None;
        }
        let mut rest = text.trim().trim_start_matches(['$', '@']);
        let mut steps = Vec::new();
        while !rest.is_empty() {
            if let Some(inside) = rest.strip_prefix('[') {
                let end = if inside.starts_with("?(") { inside.find(")]")? + 1 } else { inside.find(']')? };
                steps.push(bracket(inside.get(..end)?.trim())?);
                rest = inside.get(end + 1..)?;
                continue;
            }
            rest = rest.strip_prefix('.')?;
            if rest.starts_with('.') && steps.last() != Some(&PathStep::Descend) {
                steps.push(PathStep::Descend);
            }
            let mut escaped = false;
            let end = rest.find(|c| {
                let ends = !escaped && matches!(c, '.' | '[');
                escaped = !escaped && c == '\\';
                ends
            });
            let name;
            (name, rest) = rest.split_at(end.unwrap_or(rest.len()));
            match name {
                "" => {}
                "*" => steps.push(PathStep::All),
                _ => steps.push(PathStep::Field(name.replace('\\', ""))),
            }
        }
        (steps.iter().filter(|step| **step == PathStep::Descend).count() <= 2).then_some(Self(steps))
    }

    pub fn find<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        self.0.iter().fold(vec![root], |found, step| found.into_iter().flat_map(|value| step.take(value)).collect())
    }
}

fn quoted(text: &str) -> Option<&str> {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn bracket(inside: &str) -> Option<PathStep> {
    if let Some(test) = inside.strip_prefix("?(") {
        let test = test.strip_suffix(')')?;
        let operators = ["==", "!=", "<=", ">=", "<", ">"].into_iter();
        let Some((_, operator)) = operators.filter_map(|op| Some((test.find(op)?, op))).min_by_key(|(at, _)| *at)
        else {
            return Some(PathStep::Filter(JsonPath::parse(test)?, None));
        };
        let (left, right) = test.split_once(operator)?;
        let right = quoted(right.trim()).map(Value::from).or_else(|| serde_json::from_str(right).ok())?;
        return Some(PathStep::Filter(JsonPath::parse(left)?, Some((operator, right))));
    }
    let bound = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
    match (inside, quoted(inside), inside.split_once(':')) {
        ("*", ..) => Some(PathStep::All),
        (_, Some(name), _) => Some(PathStep::Field(name.replace('\\', ""))),
        (_, _, Some((from, to))) => Some(PathStep::Slice(bound(from)?, bound(to)?)),
        _ => inside.parse().ok().map(PathStep::Index),
    }
}

impl PathStep {
    fn take<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let list = items(value);
        let place = |at: i64| {
            usize::try_from(at).ok().or_else(|| list.len().checked_sub(usize::try_from(at.unsigned_abs()).ok()?))
        };
        match self {
            Self::Field(name) => value.get(name).into_iter().collect(),
            Self::Index(at) => place(*at).and_then(|at| list.get(at)).into_iter().collect(),
            Self::Slice(from, to) => {
                let to = to.map_or(list.len(), |at| place(at).unwrap_or(0));
                list.iter().take(to).skip(from.and_then(place).unwrap_or(0)).collect()
            }
            Self::All => list.iter().chain(value.as_object().into_iter().flat_map(|fields| fields.values())).collect(),
            Self::Descend => [value]
                .into_iter()
                .chain(Self::All.take(value).into_iter().flat_map(|child| self.take(child)))
                .collect(),
            Self::Filter(path, test) => {
                let passes =
                    |found: &Value| test.as_ref().is_none_or(|(operator, wanted)| compare(found, operator, wanted));
                list.iter().filter(|item| path.find(item).into_iter().any(passes)).collect()
            }
        }
    }
}

fn compare(found: &Value, operator: &str, wanted: &Value) -> bool {
    let order = match (found, wanted) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => found.as_f64().zip(wanted.as_f64()).and_then(|(a, b)| a.partial_cmp(&b)),
    };
    match operator {
        "==" => found == wanted,
        "!=" => found != wanted,
        "<" => order.is_some_and(|order| order.is_lt()),
        "<=" => order.is_some_and(|order| order.is_le()),
        ">" => order.is_some_and(|order| order.is_gt()),
        _ => order.is_some_and(|order| order.is_ge()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn sample() -> Value {
        json!({"spec": {"max-size": 3, "a.b": "dotted"}, "c": [{"type": "Up", "n": 1}, {"type": "Ready", "n": 2}]})
    }

    #[test]
    fn the_forms_of_printer_columns_are_found() {
        for (path, expected) in [
            (".spec.max-size", json!([3])),
            (r".spec.a\.b", json!(["dotted"])),
            (".spec['a.b']", json!(["dotted"])),
            (r#".c[?(@.type=="Ready")].n"#, json!([2])),
            (".c[?(@.type == 'Up')].n", json!([1])),
            (".c[?(@.n >= 2)].type", json!(["Ready"])),
            (".c[*].n", json!([1, 2])),
            (".c[-1:].n", json!([2])),
            (".c[-1].n", json!([2])),
            ("..n", json!([1, 2])),
            (".absent.x", json!([])),
        ] {
            assert_eq!(json!(JsonPath::parse(path).unwrap().find(&sample())), expected, "{path}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn any_path_finds_a_bounded_number_of_values(text in r#"(\.|c|n|é|\\|\[|\]|\[\?\(@|\)\]|==|<|'|\*|:|-|1|9223372036854775808){0,12}"#) {
            if let Some(path) = JsonPath::parse(&text) {
                prop_assert!(path.find(&sample()).len() < 200);
            }
        }
    }
}
