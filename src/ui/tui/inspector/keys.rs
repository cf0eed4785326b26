//! What the keys do in the inspector.

use std::sync::{Arc, OnceLock};

use super::tabs::{Tab, TabState};
use super::{Copying, Focus, Inspector};
use crate::analysis::desired::{Comparison, SyncState};
use crate::analysis::finding::Finding;
use crate::analysis::plan::Intent;
use crate::analysis::projects::helm;
use crate::io::config::Action;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey};
use crate::ui::present::diagnosis;
use crate::ui::present::fields::Only;
use crate::ui::present::{Anchor, Line, Role, count};
use crate::ui::tui::fixes;
use crate::ui::tui::menu::Menu;
use crate::ui::tui::screen::{Place, ScreenRequest};
use crate::ui::tui::workers::Worker;
use crate::ui::tui::writing::WriteRequest;

fn say(text: impl AsRef<str>) -> ScreenRequest {
    ScreenRequest::Say(Line::prose(Role::Info, text))
}

impl Inspector {
    pub(super) fn press(&mut self, action: Action) -> ScreenRequest {
        if let Some((tab, ..)) = Tab::ALL.into_iter().find(|(_, key, ..)| *key == action) {
            return self.show(tab);
        }
        let in_versions = self.tab == Tab::Timeline && self.settings.version.is_some();
        match (action, self.focus, self.tab) {
            (Action::Back, Focus::Tab, _) if in_versions => self.show_version(None),
            (Action::Left | Action::Right, Focus::Tab, _) if in_versions => self.step_version(action == Action::Right),
            (Action::Back, focus, _) if focus == Focus::Tree || !self.has_seen_tree => return ScreenRequest::Back,
            (Action::Back | Action::OtherPane, Focus::Tab, _) => self.focus = Focus::Tree,
            (Action::Open, Focus::Tree, _) => {
                match self.family.as_ref().and_then(|family| family.member(&self.selected)) {
                    // The operator and the CRD have families of their own.
                    None if self.is_selection_in_tree() => {
                        return ScreenRequest::Open(Place::Object(self.selected.clone()));
                    }
                    _ => self.focus = Focus::Tab,
                }
            }
            (Action::OtherPane, Focus::Tree, _) => self.focus = Focus::Tab,
            (Action::Open, Focus::Tab, _) | (Action::Mark, Focus::Tab, Tab::Fields) => return self.open(),
            (Action::Mark, Focus::Tab, Tab::Timeline) => return self.mark_version(),
            (Action::Mark, Focus::Tree, _) => {
                if !self.unfolded.parents.remove(&self.selected) {
                    self.unfolded.parents.insert(self.selected.clone());
                }
                return ScreenRequest::Hurry(Worker::Outline);
            }
            (Action::Mark, Focus::Tab, Tab::Why) => self.settings.unchecked ^= true,
            (Action::Source, _, Tab::Logs) if matches!(self.shown, Some(TabState::Logs { sources: ..2, .. })) => {
                return say(format!("{} has no Pod that has started.", self.selected.short()));
            }
            (Action::Source, _, Tab::Logs) => {
                self.settings.log += 1;
                self.pane_mut().clear();
            }
            (Action::Zoom, ..) => self.zoomed = Some(!self.is_zoomed()),
            (Action::Wrap, ..) => self.settings.wrap ^= true,
            (Action::Manager, _, Tab::Fields) => self.next_manager(),
            (Action::Source, _, Tab::Diff) if matches!(self.shown, Some(TabState::Comparison { sources: ..2, .. })) => {
                return say(format!("{} has no other source to compare with.", self.selected.short()));
            }
            (Action::Source, _, Tab::Diff) => (self.settings.source, self.shown) = (self.settings.source + 1, None),
            (Action::Variant, _, Tab::Timeline) if !in_versions => self.settings.every_row ^= true,
            (Action::Variant, _, Tab::Diff | Tab::Timeline) => self.settings.side_by_side ^= true,
            (Action::Variant, _, Tab::Logs) => self.settings.every_log_line ^= true,
            (Action::Variant, _, Tab::Crd) => self.settings.safe_changes ^= true,
            (Action::Edit, ..) => return ScreenRequest::Write(WriteRequest::Change(self.aim(), None)),
            (Action::Patch, ..) => return self.patch(),
            (Action::Apply, ..) => return self.apply(),
            (Action::Fix, ..) => return fixes::fix(self.diagnosis.as_ref(), self.finding()),
            (Action::Copy, ..) => return self.copy(),
            (_, Focus::Tree, _) => {
                return if self.tree.go(action) { self.follow_tree() } else { ScreenRequest::Nothing };
            }
            (_, Focus::Tab, _) => {
                self.pane_mut().go(action);
                return ScreenRequest::Nothing;
            }
        }
        ScreenRequest::Hurry(Worker::Tab)
    }

    /// The anchor under the tab's cursor, if the cursor is visible and the lines are current.
    fn pointed(&self) -> Option<&Anchor> {
        self.pane().anchor().filter(|_| self.focus == Focus::Tab && self.shown.is_some())
    }

    /// The finding under the cursor, else the selected object's, else the one that Why shows first.
    fn finding(&self) -> Option<&Finding> {
        if let Some(TabState::Crd { findings: own, .. }) = &self.shown {
            let pointed = if let Some(Anchor::Item(index)) = self.pointed() { own.get(*index) } else { None };
            return pointed.or_else(|| own.iter().find(|finding| finding.fix.is_some())).or(own.first());
        }
        let diagnosis = self.diagnosis.as_ref()?;
        match (&self.shown, self.pointed()) {
            (Some(TabState::Findings(report)), Some(Anchor::Item(index))) => report.findings.get(*index),
            _ => {
                let findings = &diagnosis.report.findings;
                let came_for = self.settings.came_for.as_ref().and_then(|found| diagnosis::place_of(found, findings));
                let came_for = came_for.and_then(|place| findings.get(place));
                let own =
                    diagnosis.about(&self.selected).filter(|_| came_for.is_none() || self.selected != self.opened);
                own.or(came_for).or(findings.first())
            }
        }
    }

    /// The object that the tab's cursor is on, or that the focused tab is about, else the selected one.
    fn aim(&self) -> ObjectKey {
        let aimed = match (self.pointed(), &self.shown) {
            _ if self.focus == Focus::Tree => None,
            (_, Some(TabState::Crd { key, .. })) => Some(key.clone()),
            (Some(Anchor::Object(key) | Anchor::Field(key, _)), _) => Some(key.clone()),
            (Some(Anchor::Item(row)), Some(TabState::Timeline(timeline))) => {
                timeline.rows.get(*row).map(|row| row.object.clone())
            }
            (Some(Anchor::Item(_)), _) if self.tab == Tab::Why => self.finding().map(|finding| finding.object.key()),
            (_, Some(TabState::Versions(_))) => self.settings.version.as_ref().map(|version| version.key.clone()),
            _ => None,
        };
        aimed.unwrap_or_else(|| self.selected.clone())
    }

    fn open(&mut self) -> ScreenRequest {
        match (self.tab, self.pointed().cloned()) {
            (Tab::Fields, Some(Anchor::Field(_, path))) => {
                let folded = &mut self.settings.fields.folded;
                if !folded.remove(&path) {
                    folded.insert(path);
                }
            }
            (Tab::Why, Some(Anchor::Id(_))) => self.settings.unchecked ^= true,
            (Tab::Why, Some(Anchor::Item(_))) => {
                let Some((key, field)) =
                    self.finding().map(|found| (found.object.key(), found.fields.first().cloned()))
                else {
                    return ScreenRequest::Nothing;
                };
                return self.show_field(key, field);
            }
            (Tab::Timeline, Some(Anchor::Item(_))) => match self.pointed_version() {
                Some(version) => self.show_version(Some(version)),
                None => return say("This row is not a version that was seen."),
            },
            (_, Some(Anchor::Field(key, path))) => return self.show_field(key, Some(path)),
            (_, Some(Anchor::Object(key)))
                if self.family.as_ref().is_some_and(|family| family.member(&key).is_some())
                    || self.tree.lines().iter().any(|line| line.anchor == Some(Anchor::Object(key.clone()))) =>
            {
                return self.select(key);
            }
            (_, Some(Anchor::Object(key))) => return ScreenRequest::Open(Place::Object(key)),
            _ => {}
        }
        ScreenRequest::Hurry(Worker::Tab)
    }

    fn show_field(&mut self, key: ObjectKey, field: Option<FieldPath>) -> ScreenRequest {
        self.sought = field;
        ScreenRequest::All(vec![self.select(key), self.show(Tab::Fields)])
    }

    fn next_manager(&mut self) {
        let Some(TabState::Ownership(ownership)) = &self.shown else { return };
        let managers = ownership.entries().iter().map(|entry| Only::Manager(entry.manager.clone()));
        let mut order = [None].into_iter().chain(managers.chain([Only::Shared, Only::Unowned]).map(Some));
        order.find(|only| *only == self.settings.fields.only);
        self.settings.fields.only = order.next().flatten();
        self.pane_mut().rewind();
    }

    fn pointed_version(&self) -> Option<Arc<Object>> {
        match (&self.shown, self.pointed()) {
            (Some(TabState::Timeline(timeline)), Some(Anchor::Item(row))) => timeline.version(*row),
            _ => self.settings.version.clone(),
        }
    }

    fn show_version(&mut self, version: Option<Arc<Object>>) {
        self.settings.version = version;
        self.pane_mut().clear();
    }

    fn step_version(&mut self, forwards: bool) {
        let (Some(TabState::Versions(versions)), Some(shown)) = (&self.shown, &self.settings.version) else { return };
        let at = versions.iter().position(|version| version.resource_version == shown.resource_version);
        let next = at.map_or(Some(0), |at| if forwards { Some(at + 1) } else { at.checked_sub(1) });
        if let Some(version) = next.and_then(|at| versions.get(at)) {
            self.settings.version = Some(version.clone());
        }
    }

    fn mark_version(&mut self) -> ScreenRequest {
        let marked = self.pointed_version();
        let is_same = marked
            .as_ref()
            .zip(self.settings.base.as_ref())
            .is_some_and(|(a, b)| a.resource_version == b.resource_version);
        self.settings.base = marked.filter(|_| !is_same);
        say(match &self.settings.base {
            Some(base) if helm::is_record(base) => "Other revisions are now compared with this one.".to_owned(),
            Some(base) => format!("Other versions of {} are now compared with this one.", base.key.short()),
            None => "Each version is compared with the one before it.".to_owned(),
        })
    }

    fn patch(&mut self) -> ScreenRequest {
        match (self.tab, self.pointed()) {
            (Tab::Fields | Tab::Diff, Some(Anchor::Field(key, path))) => {
                ScreenRequest::Write(WriteRequest::Change(key.clone(), Some(path.clone())))
            }
            (Tab::Why, Some(Anchor::Item(_))) => self.open(),
            (Tab::Fields, _) if self.focus == Focus::Tab => say("Move to the field to patch first."),
            _ => ScreenRequest::All(vec![
                self.show(Tab::Fields),
                say("Move to the field to patch, and press the key again."),
            ]),
        }
    }

    /// Offers the change under the cursor, its object, and all that is pending.
    fn apply(&self) -> ScreenRequest {
        if let (Focus::Tab, Some(TabState::Crd { manifest, key, .. })) = (self.focus, &self.shown) {
            let Some(manifest) = manifest.clone() else {
                return say(format!("To apply {}, pass its manifest with -f.", key.short()));
            };
            return ScreenRequest::Write(WriteRequest::Write(Intent::Apply {
                manifests: vec![manifest],
                manager: None,
                force_conflicts: false,
            }));
        }
        let shown = if let Some(TabState::Comparison { shown, .. }) = &self.shown { shown.as_ref() } else { None };
        let others = self.diagnosis.iter().flat_map(|found| found.comparisons.iter());
        let all: Vec<_> = shown
            .into_iter()
            .chain(others.filter(|other| shown.is_none_or(|shown| shown.key() != other.key())))
            .collect();
        let (key, path) = match (self.tab, self.pointed()) {
            (Tab::Diff, Some(Anchor::Field(key, path))) => (key, Some(path)),
            (Tab::Diff, Some(Anchor::Object(key))) => (key, None),
            _ => (&self.selected, None),
        };
        let write = |intent| ScreenRequest::Write(WriteRequest::Write(intent));
        let apply = |comparisons: &[&Arc<Comparison>]| {
            let manifests = comparisons.iter().filter_map(|comparison| comparison.applicable().ok().cloned()).collect();
            write(Intent::Apply { manifests, manager: None, force_conflicts: false })
        };
        let mut choices = Vec::new();
        let own =
            all.iter().copied().find(|comparison| comparison.key() == key && comparison.verdict() != SyncState::InSync);
        if let Some((comparison, manifest)) =
            own.and_then(|comparison| Some((comparison, comparison.applicable().ok()?)))
        {
            let difference = comparison.differences.iter().find(|difference| Some(&difference.change.path) == path);
            if let Some((difference, live)) = difference.zip(comparison.live.clone()) {
                let intent =
                    Intent::Change { shown: live, change: difference.change.clone(), manifest: Some(manifest.clone()) };
                choices.push((format!("This change: {}", difference.change.path), write(intent)));
            }
            choices.push((format!("This object: {}", key.short()), apply(&[comparison])));
        }
        // A record of an old write is applied only when it is chosen by itself: the difference may be a hot fix.
        let is_pending = |comparison: &&Arc<Comparison>| {
            matches!(comparison.verdict(), SyncState::Pending | SyncState::Missing | SyncState::Refused)
                && comparison.applicable().is_ok()
        };
        let pending: Vec<_> = all.iter().copied().filter(is_pending).collect();
        if pending.iter().any(|comparison| comparison.key() != key) {
            choices.push((format!("All that is pending: {}", count(pending.len(), "object")), apply(&pending)));
        }
        match (choices.len(), own.map(|comparison| comparison.applicable())) {
            (0, Some(Err(reason))) => say(format!("This cannot be applied: {reason}.")),
            (0, _) => say("Nothing is pending. The Diff tab says what is compared."),
            (1, _) => choices.pop().map_or(ScreenRequest::Nothing, |(_, request)| request),
            _ => ScreenRequest::Choose(Box::new(Menu::new("Apply", choices))),
        }
    }

    fn copy(&mut self) -> ScreenRequest {
        self.copying = None;
        ScreenRequest::Copy(match (self.tab, self.pointed(), self.finding()) {
            (Tab::Why, Some(Anchor::Item(_)), Some(finding)) => {
                let (title, finding) = (self.selected.to_string(), finding.clone());
                self.copying = Some(Arc::new(Copying { title, finding, text: OnceLock::new() }));
                return ScreenRequest::Hurry(Worker::Tab);
            }
            (_, Some(Anchor::Field(_, path)), _) => path.to_string(),
            _ if self.focus == Focus::Tab => {
                self.pane().line().map(|line| line.to_string().trim().to_owned()).unwrap_or_default()
            }
            _ => self.selected.name.to_string(),
        })
    }

    pub(super) fn useful_keys(&self) -> Vec<(Action, &'static str)> {
        let fix = self.finding().is_some_and(fixes::can_fix).then_some((Action::Fix, "fix"));
        let rows = (Action::Variant, if self.settings.every_row { "the story" } else { "every row" });
        let own: &[_] = match (self.focus, self.tab) {
            (Focus::Tree, _) => {
                &[(Action::Edit, "edit"), (Action::Patch, "patch"), (Action::Apply, "apply"), (Action::Undo, "undo")]
            }
            (_, Tab::Why) if matches!(self.pointed(), Some(Anchor::Id(_))) => &[(Action::Open, "fold or open")],
            (_, Tab::Why) if self.finding().is_none() => &[(Action::Edit, "edit")],
            (_, Tab::Why) => &[(Action::Open, "show field"), (Action::Edit, "edit"), (Action::Copy, "copy")],
            (_, Tab::Fields) => &[
                (Action::Patch, "patch"),
                (Action::Edit, "edit"),
                (Action::Open, "fold"),
                (Action::Manager, "manager"),
            ],
            (_, Tab::Diff) => {
                &[(Action::Apply, "apply"), (Action::Source, "source"), (Action::Variant, "side by side")]
            }
            (_, Tab::Timeline) if self.settings.version.is_some() => {
                &[(Action::Left, "older"), (Action::Right, "newer"), (Action::Mark, "compare with this")]
            }
            (_, Tab::Timeline) if self.pointed_version().is_none() => &[rows, (Action::Wrap, "wrap")],
            (_, Tab::Timeline) => &[(Action::Open, "show version"), rows, (Action::Mark, "compare with this")],
            (_, Tab::Logs) if matches!(self.shown, Some(TabState::Logs { is_tail: true, .. })) => {
                &[(Action::Variant, if self.settings.every_log_line { "the end" } else { "every line" })]
            }
            (_, Tab::Logs) => &[
                (Action::Variant, if self.settings.every_log_line { "this family" } else { "every line" }),
                (Action::Wrap, "wrap"),
            ],
            (_, Tab::Crd) if matches!(self.shown, Some(TabState::Crd { manifest: Some(_), .. })) => {
                &[(Action::Apply, "apply the CRD"), (Action::Variant, "safe changes")]
            }
            (_, Tab::Crd) => &[(Action::Variant, "safe changes")],
        };
        let pane = (Action::OtherPane, if self.focus == Focus::Tab { "family" } else { "details" });
        let more = match (self.focus, &self.shown) {
            (Focus::Tree, _) if self.foldable.contains(&self.selected) => {
                Some((Action::Mark, if self.unfolded.parents.contains(&self.selected) { "fold" } else { "unfold" }))
            }
            (Focus::Tab, Some(TabState::Logs { sources: 2.., .. })) => Some((Action::Source, "next log")),
            _ => None,
        };
        fix.into_iter()
            .chain(more)
            .chain([pane])
            .chain(own.iter().copied())
            .chain([(Action::Filter, "search"), (Action::GoTo, "repair, go to"), (Action::Zoom, "zoom")])
            .collect()
    }
}
