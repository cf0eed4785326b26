//! What every screen does, and what it can ask of the app.

use std::sync::Arc;

use jiff::Timestamp;
use ratatui::layout::{Position, Rect};

use super::command::Late;
use super::menu::{Menu, MenuItem};
use super::paint::Canvas;
use super::workers::Worker;
use super::writing::{Aim, WriteRequest};
use super::{inspector, list, overview};
use crate::analysis::diagnose::{Fixing, Inputs};
use crate::analysis::finding::Finding;
use crate::analysis::store::{Resource, Store, StoreEvent, View};
use crate::io::config::Action;
use crate::model::object::{ObjectKey, Selector};
use crate::ui::present::{Line, diagnosis};

/// Reasoning for a worker to run on a snapshot.
pub(super) type ScreenJob = Box<dyn FnOnce(&View) -> Output + Send>;

pub(super) enum Output {
    Overview(overview::KindSummaries),
    /// None while the survey is still arriving.
    Causes(Option<Arc<overview::Judged>>),
    Columns(list::Columns),
    Outline(inspector::Outline),
    Tab(inspector::TabContent),
    Diagnosis(diagnosis::Diagnosis),
    /// None while the answer is still on its way.
    Lookup(Option<ScreenRequest>),
    /// For the menu that asked, which may have given way to another.
    Choices(Late, Vec<MenuItem>),
    /// None while it is not known yet.
    Verdict(Option<Line>),
}

/// What all screens look through.
#[derive(Clone, Default)]
pub(super) struct ScreenInputs {
    /// None for all.
    pub namespace: Option<String>,
    pub selector: Selector,
    pub inputs: Arc<Inputs>,
    /// The key that asks for a fix, for texts that name it.
    pub fix_key: String,
}

#[derive(Clone, Debug)]
pub enum Place {
    List {
        resource: Arc<Resource>,
        version: Option<String>,
    },
    Object(ObjectKey),
    /// An object, with Why on one of its findings.
    Finding(ObjectKey, Arc<Finding>),
}

#[derive(Clone)]
pub(super) enum ScreenRequest {
    Nothing,
    All(Vec<ScreenRequest>),
    /// The admin is waiting for this worker's result.
    Hurry(Worker),
    /// A new result has made these workers' results old.
    Outdate(&'static [Worker]),
    Open(Place),
    Back,
    Copy(String),
    Say(Line),
    Choose(Box<Menu>),
    /// As if typed after `:`.
    Command(String),
    Write(WriteRequest),
    /// The answer to a [`WriteRequest`], by its number.
    Aimed(u64, Box<Aim>, Option<Fixing>),
}

/// What an event in the store means to a screen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relevance {
    /// Its workers must run again.
    Rerun,
    /// It took the event in by itself.
    Handled,
}

pub(super) trait Screen {
    /// Its part of the header, after that of the screen behind it.
    fn crumb(&self, behind: Option<&Place>) -> String;

    fn job(&self, worker: Worker, given: &ScreenInputs) -> Option<ScreenJob>;

    fn accept(&mut self, output: Output) -> ScreenRequest;

    /// Called before the store takes the event in.
    fn observe(&mut self, _event: &StoreEvent) -> Relevance {
        Relevance::Rerun
    }

    /// Lays the screen out and does any work that drawing needs. Says whether it changed by itself since the last frame.
    fn prepare(&mut self, store: &Store, area: Rect, now: Timestamp) -> bool;

    fn act(&mut self, action: Action) -> ScreenRequest;

    fn click(&mut self, position: Position) -> ScreenRequest;

    fn scroll(&mut self, _position: Position, direction: Action) -> ScreenRequest {
        self.act(direction)
    }

    fn filter(&self) -> &str;

    fn set_filter(&mut self, text: &str) -> ScreenRequest;

    /// The object that the menu offers repairs for.
    fn subject(&self) -> Option<ObjectKey> {
        None
    }

    fn diagnosis(&self) -> Option<&diagnosis::Diagnosis>;

    /// The keys worth showing, the most useful first.
    fn hints(&self) -> Vec<(Action, &'static str)>;

    fn draw(&self, canvas: &mut Canvas);
}
