//! What is typed after `:`.

use std::collections::BTreeSet;

use super::app::{App, Effect, Overlay};
use super::menu::{Menu, MenuItem};
use super::screen::{Output, Place, ScreenJob, ScreenRequest};
use super::workers::Worker;
use super::writing;
use crate::analysis::desired::{self, Desired, Manifests};
use crate::analysis::plan::{self, Intent, Offer, Repair};
use crate::analysis::store::{Origin, Query, View};
use crate::model::object::{GroupKind, Name, ObjectKey};
use crate::model::refusal::Refusal;
use crate::ui::present::Role;

const COMMANDS: &[(&str, &str)] = &[
    ("ns", "choose a namespace"),
    ("ctx", "choose a context"),
    ("why", "every finding, however many resources there are"),
    ("overview", "the first screen"),
    ("theme", "choose the colours"),
    ("login", "log in again, with the terminal"),
    ("q", "quit"),
];

fn choice(command: impl Into<String>, note: impl Into<String>) -> MenuItem {
    let label = command.into();
    MenuItem { request: ScreenRequest::Command(label.clone()), label, note: note.into() }
}

/// Offered for an object whose manifest the server refuses for an immutable field.
fn recreation(view: &View, key: &ObjectKey, manifests: &Manifests) -> Option<Offer> {
    let comparison = desired::compare(view, &Desired::of_file(manifests.get(key)?), None).ok()?;
    Refusal::parse(&comparison.refusal.as_ref()?.failure.message).filter(Refusal::is_immutable)?;
    let repair = Repair::Recreate { object: key.clone(), replacement: comparison.applicable().ok()?.clone() };
    let label = format!("Recreate {} from {}", key.short(), comparison.desired.source);
    Some(Offer { label, choice: plan::Suggested::Write(Intent::Repair(repair)) })
}

/// A dump or a recording seldom holds the Namespaces, but its objects name them.
fn namespaces(view: &View) -> BTreeSet<Name> {
    let listed = view.sweep(Query::new(GroupKind::core("Namespace"), None).metadata()).objects;
    let kinds = view.catalog().resources().iter().filter(|_| view.origin() == Origin::Archive);
    let held = kinds.flat_map(|resource| view.sweep(Query::new(resource.kind.clone(), None).metadata()).objects);
    let named = held.filter_map(|object| object.key.namespace.clone());
    listed.iter().map(|namespace| namespace.key.name.clone()).chain(named).collect()
}

impl App {
    pub fn open_menu(&mut self) {
        let commands = COMMANDS.iter().map(|(command, note)| choice(*command, *note));
        let mut kinds: Vec<_> =
            self.store.catalog().resources().iter().filter(|resource| resource.allows("list")).collect();
        kinds.sort_by_key(|resource| resource.kind.is_built_in());
        let kinds = kinds.into_iter().map(|resource| {
            let names = [resource.kind.kind.to_string()].into_iter().chain(resource.short_names.clone());
            choice(resource.full_name(), names.collect::<Vec<_>>().join(" "))
        });
        self.show_menu(Menu::commands(commands.chain(kinds).collect()), Some(Late::Repairs));
    }

    fn show_menu(&mut self, menu: Menu, late: Option<Late>) {
        self.overlay = Some(Overlay::Menu(Box::new(menu)));
        self.late = late;
        self.workers.hurry(Worker::Lookup);
    }

    /// Finds the open menu's choices that take a request to know.
    pub fn menu_errand(&self) -> Option<ScreenJob> {
        let late = self.late.filter(|_| matches!(self.overlay, Some(Overlay::Menu(_))))?;
        let subject = self.top().screen.subject().filter(|_| self.source.unwritable.is_none());
        let inputs = self.given.inputs.clone();
        Some(Box::new(move |view| {
            let choices: Vec<_> = match late {
                Late::Repairs => {
                    let offers = subject.iter().flat_map(|key| {
                        recreation(view, key, &inputs.manifests).into_iter().chain(plan::repairs_for(view, key))
                    });
                    offers
                        .map(|offer| MenuItem {
                            request: writing::request_for(&offer),
                            label: offer.label,
                            note: "repair".to_owned(),
                        })
                        .collect()
                }
                Late::Namespaces => {
                    let named = |name: &str| MenuItem { label: name.to_owned(), ..choice(format!("ns {name}"), "") };
                    namespaces(view).iter().map(|name| named(name)).collect()
                }
            };
            if view.is_loading() { Output::Lookup(None) } else { Output::Choices(late, choices) }
        }))
    }

    pub fn extend_menu(&mut self, late: Late, more: Vec<MenuItem>) {
        if let (Some(Overlay::Menu(menu)), Some(_)) = (&mut self.overlay, self.late.take_if(|awaited| *awaited == late))
        {
            menu.extend(more, late == Late::Repairs);
        }
    }

    pub fn command(&mut self, text: &str) {
        let (word, rest) = text.split_once(' ').map_or((text, None), |(word, rest)| (word, Some(rest.trim())));
        let pick = |title: &str, command: &str, names: &[String]| {
            let choices = names.iter().map(|name| (name.clone(), ScreenRequest::Command(format!("{command} {name}"))));
            Menu::new(title, choices.collect()).completing(command)
        };
        match (word.to_lowercase().as_str(), rest) {
            ("q" | "q!" | "quit", _) => self.effects.push(Effect::Quit),
            ("ns", None) => self.show_menu(pick("Namespace", "ns", &["all".to_owned()]), Some(Late::Namespaces)),
            ("ns", Some(name)) => self.switch_namespace(Some(name.to_owned())),
            ("ctx" | "context" | "login", _) if self.source.label.is_some() => {
                self.say(Role::Warning, "A dump or a recording has no other context.")
            }
            ("ctx" | "context", None) => {
                self.show_menu(pick("Context", "ctx", &self.source.contexts).standing_at(&self.source.context), None)
            }
            ("ctx" | "context", Some(name)) => self.effects.push(Effect::Connect(Some(name.to_owned()))),
            ("login", _) => self.effects.push(Effect::Connect(None)),
            ("theme", None) => {
                self.show_menu(pick("Theme", "theme", &self.themes).standing_at(&self.look.theme.name), None)
            }
            ("theme", Some(name)) => self.effects.push(Effect::Theme(name.to_owned())),
            ("why", _) => self.start_over(true),
            ("overview", _) => self.start_over(false),
            _ => self.go_to(word, rest),
        }
    }

    /// `KIND` or `KIND/NAME`, and then perhaps a namespace.
    fn go_to(&mut self, target: &str, namespace: Option<&str>) {
        let (kind, name) = target.split_once('/').map_or((target, None), |(kind, name)| (kind, Some(name)));
        let (resource, version) = match self.store.catalog().resolve(kind) {
            Ok(found) => found,
            Err(unknown) => return self.say(Role::Error, unknown.to_string()),
        };
        if let Some(namespace) = namespace {
            self.switch_namespace(Some(namespace.to_owned()));
        }
        let here =
            self.top().screen.subject().and_then(|subject| subject.namespace).map(|namespace| namespace.to_string());
        let namespace = self.given.namespace.clone().or(here).unwrap_or_else(|| self.source.home.clone());
        match name.filter(|name| !name.is_empty()) {
            Some(name) => self.open(Place::Object(ObjectKey::new(
                resource.kind.clone(),
                Some(&*namespace).filter(|_| resource.namespaced),
                name,
            ))),
            None => {
                self.above.clear();
                self.open(Place::List { resource, version });
            }
        }
    }

    pub fn switch_namespace(&mut self, namespace: Option<String>) {
        self.given.namespace = namespace.filter(|name| !matches!(name.as_str(), "all" | "-A" | "*"));
        self.source.home = self.given.namespace.clone().unwrap_or_else(|| self.source.home.clone());
        self.refocus();
    }
}

/// Choices that are added to a menu after it opens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Late {
    Repairs,
    Namespaces,
}
