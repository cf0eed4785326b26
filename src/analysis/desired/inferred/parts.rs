//! Which children each part of a spec is for. The spec is read from its top, and each name on the way narrows them down.

use std::collections::HashMap;

use serde_json::Value;

use super::children::{Child, ChildContainer, has_word};
use super::{Matter, Pair, Tie};
use crate::analysis::desired::spec::{self, DEEPEST};
use crate::model::fields::{FieldPath, Segment};
use crate::model::object::{items, text};
use crate::model::text::Pattern;

/// The words of a field's name that tell of no particular child.
static FILLER: Pattern = Pattern::new(
    r"^(?:specs?|templates?|pod|containers?|deployment|stateful|daemon|sets?|overrides?|config|configuration|groups?|options|settings)$",
);

/// A map in a spec, and the children that it seems to be for.
#[derive(Clone)]
pub(super) struct Part<'a> {
    pub path: FieldPath,
    pub value: &'a Value,
    pub children: Vec<&'a Child>,
    /// The one container of those children that it is for.
    pub container: Option<&'a str>,
    pub tie: Tie,
}

impl<'a> Part<'a> {
    pub fn is_sure(&self) -> bool {
        self.container.is_some() || self.children.windows(2).all(|two| matches!(two, [a, b] if a.is_like(b)))
    }

    /// Whether it is a container as Kubernetes spells one.
    pub fn is_container(&self) -> bool {
        self.container.is_some() && is_container_list(spec::name_of(&self.path))
    }

    /// Those of a child that may carry its values, the likeliest first.
    pub fn containers(&self, child: &'a Child) -> impl Iterator<Item = ChildContainer<'a>> + Clone + use<'a> {
        let name = self.container;
        child.containers().filter(move |container| name.is_none_or(|name| container.name() == name))
    }

    /// A pair that is not met, for the value at `field`.
    pub fn pair(&self, matter: Matter, field: FieldPath, wanted: &Value, child: &Child, path: FieldPath) -> Pair {
        let actual = path.get(&child.value).cloned();
        let (wanted, child) = (wanted.clone(), child.object.clone());
        Pair { matter, tie: self.tie, field, wanted, child, path, actual, is_met: false }
    }

    /// Keeps the children that pass, if any do.
    fn narrow(&mut self, tie: Tie, passes: impl Fn(&Child) -> bool) -> bool {
        let any = self.children.iter().any(|child| passes(child));
        if any {
            self.children.retain(|child| passes(child));
            self.tie = tie;
        }
        any
    }

    /// `rivals` are the words of the parts beside it. A child of the group `gpu-large` is not one of `gpu`.
    fn enter(&mut self, word: &'a str, rivals: &[String]) {
        let word = word_of(word);
        if word.is_empty() {
            return;
        }
        let is_rivals =
            |child: &Child| rivals.iter().any(|it| *it != word && has_word(it, &word) && child.is_called(it));
        let is_named = self.narrow(Tie::PartName, |child| child.is_called(&word) && !is_rivals(child));
        let mut containers = self.children.iter().flat_map(|child| child.containers());
        match containers.find(|one| has_word(one.name(), &word) && has_word(&word, one.name())) {
            _ if is_named => {}
            Some(container) => self.aim_at(container.name()),
            None => self.children.clear(),
        }
    }

    fn aim_at(&mut self, name: &'a str) {
        self.narrow(Tie::ContainerName, |child| has_container(child, name));
        self.container = Some(name);
    }
}

fn is_container_list(name: &str) -> bool {
    matches!(name, "containers" | "initContainers" | "sidecars")
}

fn has_container(child: &Child, name: &str) -> bool {
    child.containers().any(|container| container.name() == name)
}

/// `entity-operator` for `entityOperatorSpec`, and nothing for `podTemplate`.
pub(super) fn word_of(name: &str) -> String {
    static WORD: Pattern = Pattern::new(r"[A-Z]*[a-z0-9]*");
    let words = WORD.all(name).map(|word| word.whole().to_ascii_lowercase());
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    while words.pop_if(|word| FILLER.is_in(word)).is_some() {}
    words.join("-")
}

/// What an item of a list, such as a group of workers, is called.
fn item_name(item: &Value) -> Option<&str> {
    ["name", "groupName", "component"].into_iter().find_map(|field| item[field].as_str())
}

pub(super) fn of<'a>(spec: &'a Value, children: &'a [Child]) -> Vec<Part<'a>> {
    let mut reader = PartReader { children, uses: HashMap::new(), parts: Vec::new() };
    spec::walk(spec, &mut |path, value| {
        if let Some(name) = value["name"].as_str().filter(|_| is_container_list(spec::name_of(path))) {
            *reader.uses.entry(name).or_default() += 1;
        }
    });
    let (path, children) = (FieldPath::of(["spec"]), children.iter().collect());
    reader.read(Part { path, value: spec, children, container: None, tie: Tie::OnlyWorkload });
    reader.parts
}

struct PartReader<'a> {
    children: &'a [Child],
    /// How many containers in the spec have each name.
    uses: HashMap<&'a str, usize>,
    parts: Vec<Part<'a>>,
}

impl<'a> PartReader<'a> {
    fn read(&mut self, mut part: Part<'a>) {
        let Some(fields) = part.value.as_object().filter(|_| part.path.segments().len() < DEEPEST) else { return };
        self.match_template(&mut part);
        let rivals: Vec<_> = fields.iter().filter(|(_, it)| it.is_object()).map(|(name, _)| word_of(name)).collect();
        let own = without_others(part.clone(), &rivals);
        for (name, value) in fields.iter().filter(|(_, value)| value.is_object() || value.is_array()) {
            // What is named for no child is for the same ones as the part around it.
            let around = if word_of(name).is_empty() && spec::name_of(&part.path) != "template" { &own } else { &part };
            let mut inner = Part { path: part.path.field(name), value, container: None, ..around.clone() };
            if value.is_object() {
                inner.enter(name, &rivals);
                self.read(inner);
            } else {
                self.read_list(&inner, name);
            }
        }
        self.parts.push(own);
    }

    fn read_list(&mut self, list: &Part<'a>, name: &str) {
        let rivals: Vec<_> = items(list.value).iter().filter_map(item_name).map(word_of).collect();
        for (index, value) in items(list.value).iter().enumerate() {
            let mut item = Part { path: list.path.child(Segment::Index(index)), value, ..list.clone() };
            match item_name(value) {
                Some(container) if is_container_list(name) => {
                    if item.is_sure() || item.children.iter().any(|child| has_container(child, container)) {
                        item.aim_at(container);
                        self.parts.push(item);
                    }
                    continue;
                }
                // Variables, volumes and ports have names too.
                Some(word) if is_group(value) => item.enter(word, &rivals),
                _ => item.children.clear(),
            }
            self.read(item);
        }
    }

    /// A Pod template is for the children that have its containers, whatever the parts around it are called.
    fn match_template(&self, part: &mut Part<'a>) {
        let names = || items(&part.value["containers"]).iter().map(|container| text(&container["name"]));
        let names: Vec<_> = names().filter(|name| !name.is_empty()).collect();
        let has_any = |child: &Child| names.iter().any(|name| has_container(child, name));
        if part.children.is_empty() && names.iter().all(|name| self.uses.get(name) == Some(&1)) {
            part.children = self.children.iter().filter(|child| has_any(child)).collect();
        }
        part.narrow(Tie::ContainerName, has_any);
    }
}

fn is_group(item: &Value) -> bool {
    ["replicas", "count", "instances", "size", "members", "template", "podTemplate", "resources"]
        .iter()
        .any(|field| !item[field].is_null())
}

/// A part's own values are for the children that run its image, or else for those that have no part of their own.
fn without_others<'a>(mut part: Part<'a>, rivals: &[String]) -> Part<'a> {
    let repository = spec::repository(text(&part.value["image"]));
    let runs_it = |child: &Child| child.containers().any(|one| spec::repository(one.image()) == repository);
    if !part.is_sure() && (repository.is_empty() || !part.narrow(Tie::Repository, runs_it)) {
        part.narrow(part.tie, |child| !rivals.iter().any(|word| child.is_called(word)));
    }
    part
}
