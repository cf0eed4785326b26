//! The paths of a project file: `spec.a.b`, `spec.list[*].name`, `status.conditions[type=Ready]`, `metadata.labels.a.io/b`.

use std::sync::OnceLock;

use memchr::memmem::Finder;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::matcher::scalar_text;
use crate::model::text::from_text;

/// Longer than any real path, and short enough that following one cannot exhaust the stack.
const LONGEST: usize = 500;

#[derive(Clone, Debug, PartialEq)]
enum Stride {
    Field(String),
    /// Every item of a list, or value of a map.
    Each,
    /// The items of a list whose field has a value, or does not.
    Where {
        field: String,
        value: String,
        is_equal: bool,
    },
}

/// One step of the way to a value that was found.
#[derive(Clone, Copy, Debug)]
pub enum Hop<'a> {
    Field(&'a str),
    Item(usize),
}

#[derive(Debug)]
pub struct ValuePath {
    root: String,
    rest: Vec<Stride>,
    longest_name: OnceLock<Box<Finder<'static>>>,
}

impl ValuePath {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut strides = strides(text).unwrap_or_default().into_iter();
        match strides.next() {
            Some(Stride::Field(root)) => Ok(Self { root, rest: strides.collect(), longest_name: OnceLock::new() }),
            _ => Err(format!("{text:?} is not a path such as spec.a, spec.list[*].a or status.conditions[type=Ready]")),
        }
    }

    /// The first field.
    pub fn root(&self) -> &str {
        &self.root
    }

    pub fn is_root(&self) -> bool {
        self.rest.is_empty()
    }

    /// Its names, if it leads through fields alone.
    pub fn fields(&self) -> Option<Vec<&str>> {
        [Some(self.root())].into_iter().chain(self.rest.iter().map(Stride::field)).collect()
    }

    pub fn mark(&self) -> Option<Mark> {
        match self.fields()?.as_slice() {
            ["metadata", "labels", key] => Some(Mark::Label((*key).to_owned())),
            ["metadata", "annotations", key] => Some(Mark::Annotation((*key).to_owned())),
            _ => None,
        }
    }

    /// A quick test on an object's JSON: false means that the path finds nothing in it.
    pub fn may_be_in(&self, json: &[u8]) -> bool {
        let finder = self.longest_name.get_or_init(|| {
            let names = self.rest.iter().filter_map(Stride::field).filter(|name| name.is_ascii());
            Finder::new(names.max_by_key(|name| name.len()).unwrap_or_default()).into_owned().into()
        });
        finder.find(json).is_some()
    }

    /// Every value there that is not null, with the way to it.
    pub fn locate<'a>(&'a self, object: &'a Value) -> Vec<(Vec<Hop<'a>>, &'a Value)> {
        let mut found = Vec::new();
        let mut keep = |way: &[Hop<'a>], value| found.push((way.to_vec(), value));
        follow(&self.rest, &object[&self.root], &mut vec![Hop::Field(&self.root)], &mut keep);
        found
    }

    /// Every value there that is not null, given the value of the first field.
    pub fn below<'a>(&'a self, root: &'a Value) -> Vec<&'a Value> {
        let mut found = Vec::new();
        follow(&self.rest, root, &mut Vec::new(), &mut |_, value| found.push(value));
        found
    }

    pub fn find<'a>(&'a self, object: &'a Value) -> Vec<&'a Value> {
        self.below(&object[&self.root])
    }

    /// The first text there that is not empty, given the value of the first field.
    pub fn text_below<'a>(&'a self, root: &'a Value) -> Option<&'a str> {
        self.below(root).into_iter().filter_map(Value::as_str).find(|text| !text.is_empty())
    }

    pub fn text<'a>(&'a self, object: &'a Value) -> Option<&'a str> {
        self.text_below(&object[&self.root])
    }

    /// Takes what it finds out of the value of the first field.
    pub fn remove_below(&self, root: &mut Value) {
        remove(&self.rest, root);
    }
}

fn strides(text: &str) -> Option<Vec<Stride>> {
    if text.len() > LONGEST {
        return None;
    }
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-./:".contains(c));
    let dotted = format!(".{}", text.strip_prefix('.').unwrap_or(text));
    let (mut strides, mut rest) = (Vec::<Stride>::new(), dotted.as_str());
    while !rest.is_empty() {
        let (name, after) = match rest.strip_prefix('[') {
            Some(inside) => inside.split_once(']')?,
            None => {
                let name = rest.strip_prefix('.')?;
                // The keys of labels and annotations have dots of their own.
                let is_key = matches!(strides.as_slice(), [.., parent, map]
                    if parent.field() == Some("metadata") && matches!(map.field(), Some("labels" | "annotations")));
                name.split_at(name.find(['.', '[']).filter(|_| !is_key).unwrap_or(name.len()))
            }
        };
        let is_bracket = rest.starts_with('[');
        strides.push(match name.split_once('=') {
            None if is_bracket && name == "*" => Stride::Each,
            // An item's place in a list means nothing, and `[0]` would be looked for as a key.
            None if is_bracket && name.parse::<i64>().is_ok() => return None,
            None if is_name(name) => Stride::Field(name.to_owned()),
            Some((left, value)) if is_bracket && !value.is_empty() && !value.starts_with('=') => {
                let field = Some(left.strip_suffix('!').unwrap_or(left)).filter(|field| is_name(field))?;
                let value = value.trim().trim_matches(['"', '\'']).to_owned();
                Stride::Where { field: field.to_owned(), value, is_equal: field == left }
            }
            _ => return None,
        });
        rest = after;
    }
    Some(strides)
}

impl Stride {
    fn field(&self) -> Option<&str> {
        if let Self::Field(name) = self { Some(name) } else { None }
    }

    fn takes_item(&self, item: &Value) -> bool {
        match self {
            Self::Field(_) => false,
            Self::Each => true,
            Self::Where { field, value, is_equal } => {
                scalar_text(&item[field]).is_some_and(|text| text.eq_ignore_ascii_case(value)) == *is_equal
            }
        }
    }

    fn takes_field(&self, name: &str) -> bool {
        *self == Self::Each || self.field() == Some(name)
    }
}

fn follow<'a>(
    strides: &[Stride],
    value: &'a Value,
    way: &mut Vec<Hop<'a>>,
    visit: &mut dyn FnMut(&[Hop<'a>], &'a Value),
) {
    let Some((stride, rest)) = strides.split_first() else {
        if !value.is_null() {
            visit(way, value);
        }
        return;
    };
    let fields = value.as_object().into_iter().flatten().filter(|(name, _)| stride.takes_field(name));
    let items = value.as_array().into_iter().flatten().enumerate().filter(|(_, item)| stride.takes_item(item));
    let fields = fields.map(|(name, child)| (Hop::Field(name), child));
    for (hop, child) in fields.chain(items.map(|(index, item)| (Hop::Item(index), item))) {
        way.push(hop);
        follow(rest, child, way, visit);
        way.pop();
    }
}

fn remove(strides: &[Stride], value: &mut Value) {
    let Some((stride, rest)) = strides.split_first() else { return };
    let stays = |is_taken: bool, child: &mut Value| {
        if is_taken {
            remove(rest, child);
        }
        !is_taken || !rest.is_empty()
    };
    match value {
        Value::Object(fields) => fields.retain(|name, child| stays(stride.takes_field(name), child)),
        Value::Array(items) => items.retain_mut(|item| stays(stride.takes_item(item), item)),
        _ => {}
    }
}

impl<'de> Deserialize<'de> for ValuePath {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        from_text(text, Self::parse)
    }
}

/// The path of one label or annotation, which can be read without parsing the object.
#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    Label(String),
    Annotation(String),
}

impl Mark {
    pub fn key(&self) -> &str {
        let (Self::Label(key) | Self::Annotation(key)) = self;
        key
    }
}

impl<'de> Deserialize<'de> for Mark {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        let wrong = |text: &str| format!("{text:?} is neither metadata.labels.KEY nor metadata.annotations.KEY");
        from_text(text, |text| ValuePath::parse(text)?.mark().ok_or_else(|| wrong(text)))
    }
}
