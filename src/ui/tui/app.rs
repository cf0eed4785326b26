//! The UI's whole state. Messages change it, and what it wants done it leaves as effects. It never waits.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use ratatui::layout::Rect;

use super::inspector::Inspector;
use super::list::List;
use super::menu::Menu;
use super::overview::Overview;
use super::paint::Look;
use super::pane::Pane;
use super::prompt::Prompt;
use super::screen::{Output, Place, Relevance, Screen, ScreenInputs, ScreenJob, ScreenRequest};
use super::workers::{Done, Worker, Workers};
use super::writing::{WriteRequest, Writing};
use crate::analysis::plan::Intent;
use crate::analysis::store::{Needs, Query, Store, StoreEvent};
use crate::io::cluster::write::{Consent, Preview};
use crate::io::config::Keymap;
use crate::ui::present::{Line, Role};

pub(super) enum Effect {
    Quit,
    Suspend,
    Copy(String),
    /// Run the editor on this text.
    Edit(String),
    Preview(u64, Intent),
    Commit(Box<Preview>, Consent),
    /// Connect to a context, or log in to the same one again.
    Connect(Option<String>),
    Theme(String),
    Replay(Control),
}

#[derive(Clone, Copy)]
pub(super) enum Control {
    PauseOrPlay,
    Step,
    Skip,
}

/// Where the facts come from, as far as the screen needs to know.
#[derive(Clone, Default)]
pub(super) struct SourceInfo {
    pub context: String,
    /// Why nothing can be written, if so.
    pub unwritable: Option<String>,
    /// For an archive: what it is, and where its replay stands.
    pub label: Option<Line>,
    pub is_replay: bool,
    pub contexts: Vec<String>,
    /// The namespace to come back to from all namespaces.
    pub home: String,
}

pub(super) enum Overlay {
    Filter(Prompt),
    Menu(Box<Menu>),
    Help(Pane),
}

pub(super) struct OpenScreen {
    pub id: u64,
    pub screen: Box<dyn Screen>,
    /// None for the overview.
    pub place: Option<Place>,
    needs: BTreeMap<Worker, Needs>,
}

impl OpenScreen {
    pub fn is_loaded(&self, store: &Store) -> bool {
        self.needs.get(&Worker::Outline).is_some_and(|needs| needs.are_met(store))
    }
}

pub(super) struct App {
    pub store: Store,
    pub now: Timestamp,
    pub given: ScreenInputs,
    pub source: SourceInfo,
    pub look: Look,
    pub keymap: Keymap,
    pub themes: Vec<String>,
    pub workers: Workers,
    pub overview: OpenScreen,
    /// The screens opened from the overview.
    pub above: Vec<OpenScreen>,
    pub overlay: Option<Overlay>,
    /// What the open menu is still waiting for.
    pub late: Option<super::command::Late>,
    pub writing: Writing,
    /// Stands until the next key.
    pub notice: Option<Line>,
    pub area: Rect,
    pub effects: Vec<Effect>,
    /// A frame is owed.
    pub changed: bool,
    /// The driver must be told the needs again.
    pub needs_changed: bool,
    levels_made: u64,
}

impl App {
    pub fn new(
        store: Store,
        now: Timestamp,
        given: ScreenInputs,
        source: SourceInfo,
        look: Look,
        keymap: Keymap,
        themes: Vec<String>,
    ) -> Self {
        let mut workers = Workers::default();
        workers.hurry_all();
        Self {
            store,
            now,
            given,
            source,
            look,
            keymap,
            themes,
            workers,
            overview: OpenScreen { id: 0, screen: Box::new(Overview::new(false)), place: None, needs: BTreeMap::new() },
            above: Vec::new(),
            overlay: None,
            late: None,
            writing: Writing::default(),
            notice: None,
            area: Rect::default(),
            effects: Vec::new(),
            changed: true,
            needs_changed: false,
            levels_made: 0,
        }
    }

    pub fn top(&self) -> &OpenScreen {
        self.above.last().unwrap_or(&self.overview)
    }

    pub fn screen(&mut self) -> &mut dyn Screen {
        &mut *self.above.last_mut().unwrap_or(&mut self.overview).screen
    }

    pub fn say(&mut self, role: Role, text: impl AsRef<str>) {
        self.notice = Some(Line::prose(role, text));
        self.changed = true;
    }

    fn level(&mut self, place: Option<Place>, thorough: bool) -> OpenScreen {
        let screen: Box<dyn Screen> = match place.clone() {
            None => Box::new(Overview::new(thorough)),
            Some(Place::List { resource, version }) => Box::new(List::new(resource, version, &self.given)),
            Some(Place::Object(key)) => Box::new(Inspector::new(key)),
            Some(Place::Finding(key, finding)) => Box::new(Inspector::at_finding(key, finding)),
        };
        self.levels_made += 1;
        OpenScreen { id: self.levels_made, screen, place, needs: BTreeMap::new() }
    }

    pub fn open(&mut self, place: Place) {
        let level = self.level(Some(place), false);
        // What is behind stays loaded, so that going back is instant, but it is no longer diagnosed.
        self.above.last_mut().unwrap_or(&mut self.overview).needs.retain(|worker, _| *worker == Worker::Outline);
        self.above.push(level);
        self.moved();
    }

    /// Goes back to a fresh overview.
    pub fn start_over(&mut self, thorough: bool) {
        self.above.clear();
        self.overview = self.level(None, thorough);
        self.moved();
    }

    /// Shows the same list, or the overview, through a given or a cluster that has changed.
    pub fn refocus(&mut self) {
        let list = self.above.iter().rev().find_map(|level| match &level.place {
            Some(Place::List { resource, version }) => {
                Some((self.store.catalog().get(&resource.kind)?.clone(), version.clone()))
            }
            _ => None,
        });
        self.start_over(false);
        list.into_iter().for_each(|(resource, version)| self.open(Place::List { resource, version }));
    }

    fn moved(&mut self) {
        self.workers.start_afresh();
        (self.changed, self.needs_changed) = (true, true);
    }

    pub fn observe(&mut self, at: Timestamp, event: StoreEvent) {
        let behind = self.above.iter_mut().map(|level| level.screen.observe(&event));
        if behind.last().unwrap_or(Relevance::Rerun) == Relevance::Rerun {
            self.workers.outdate_all();
        } else {
            [Worker::Lookup, Worker::Verdict].into_iter().for_each(|worker| self.workers.outdate(worker));
        }
        self.changed |=
            matches!(event, StoreEvent::Failed { .. } | StoreEvent::Resumed { .. } | StoreEvent::Listed { .. });
        if matches!(event, StoreEvent::Listed { .. }) {
            self.workers.outdate_all();
        }
        self.store.apply(at, event);
    }

    /// Whether this is the list on the screen.
    pub fn is_shown(&self, query: &Query) -> bool {
        self.top().needs.values().any(|needs| needs.awaited.as_ref() == Some(query))
    }

    pub fn job(&self, worker: Worker) -> Option<ScreenJob> {
        match worker {
            Worker::Lookup => self.writing.lookup(&self.given.inputs).or_else(|| self.menu_errand()),
            Worker::Verdict => self.writing.watch(&self.given.inputs),
            _ => self.top().screen.job(worker, &self.given),
        }
    }

    pub fn take(&mut self, Done { worker, screen, output, needs, .. }: Done) {
        if screen != self.top().id {
            return self.workers.abandoned(worker);
        }
        self.workers.finished(worker, !needs.are_met(&self.store));
        self.above.last_mut().unwrap_or(&mut self.overview).needs.insert(worker, needs);
        (self.changed, self.needs_changed) = (true, true);
        let request = match output {
            Output::Lookup(None) => ScreenRequest::Nothing,
            Output::Choices(late, more) => {
                self.extend_menu(late, more);
                ScreenRequest::Nothing
            }
            Output::Lookup(Some(answer)) => self.writing.checked(answer),
            Output::Verdict(line) => {
                self.writing.verdict = line.or(self.writing.verdict.take());
                ScreenRequest::Nothing
            }
            output => {
                if let Output::Outline(outline) = &output {
                    self.store.keep_history_of(outline.members.clone());
                }
                self.screen().accept(output)
            }
        };
        self.grant(request);
    }

    /// What every open screen needs, the one in front first.
    pub fn needs(&mut self) -> Needs {
        if self.job(Worker::Lookup).is_none() {
            self.above.last_mut().unwrap_or(&mut self.overview).needs.remove(&Worker::Lookup);
        }
        let mut all = Needs::default();
        self.above
            .iter()
            .rev()
            .chain([&self.overview])
            .flat_map(|level| level.needs.values())
            .for_each(|needs| all.absorb(needs));
        all
    }

    pub fn grant(&mut self, request: ScreenRequest) {
        match request {
            ScreenRequest::Nothing | ScreenRequest::Aimed(..) => {}
            ScreenRequest::All(requests) => requests.into_iter().for_each(|request| self.grant(request)),
            ScreenRequest::Hurry(worker) => self.workers.hurry(worker),
            ScreenRequest::Outdate(workers) => workers.iter().for_each(|worker| self.workers.outdate(*worker)),
            ScreenRequest::Open(place) => self.open(place),
            ScreenRequest::Back => {
                self.above.pop();
                self.moved();
            }
            ScreenRequest::Copy(text) => {
                self.say(
                    Role::Info,
                    format!("Copied {}", text.lines().next().unwrap_or_default().chars().take(70).collect::<String>()),
                );
                self.effects.push(Effect::Copy(text));
            }
            ScreenRequest::Say(line) => self.notice = Some(line),
            ScreenRequest::Choose(menu) => match self.source.unwritable.clone() {
                Some(reason) => self.say(Role::Warning, reason),
                None => self.overlay = Some(Overlay::Menu(menu)),
            },
            ScreenRequest::Command(text) => self.command(&text),
            ScreenRequest::Write(request) => self.write(request),
        }
    }

    pub fn write(&mut self, request: WriteRequest) {
        match self.source.unwritable.clone() {
            Some(reason) => self.say(Role::Warning, reason),
            None => {
                self.writing.begin(request);
                self.workers.hurry(Worker::Lookup);
            }
        }
    }

    pub fn set_inputs(&mut self, inputs: crate::analysis::diagnose::Inputs) {
        self.given.inputs = Arc::new(inputs);
        self.workers.hurry_all();
    }
}
