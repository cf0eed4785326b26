//! The way from a key to a write: check the right, compose the change, review it, commit it, and watch what follows.

mod aim;
mod dialog;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use aim::{Aim, WriteRequest};
use crossterm::event::{Event as Input, KeyCode};
use dialog::{Dialog, DialogResult};
use ratatui::layout::Rect;

use super::app::Effect;
use super::paint::Canvas;
use super::prompt::{self, Prompt};
use super::screen::{Output, Place, ScreenJob, ScreenRequest};
use super::workers::Worker;
use crate::analysis::diagnose::{Fixing, Inputs};
use crate::analysis::plan::{self, Intent, Offer, Suggested, Written, editor};
use crate::io::cluster::write::{Brake, Consent, End, Preview, Progress, WriteOutcome};
use crate::io::config::Action;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey};
use crate::ui::present::{Line, Role, review};

/// A `y` this soon after a review was replaced was meant for the old one. Holding the key keeps it from counting.
const BOUNCE: Duration = Duration::from_millis(700);

/// What the admin typed, kept until it is written or given up.
#[derive(Clone)]
struct TypedText {
    shown: Arc<Object>,
    field: Option<FieldPath>,
    text: String,
}

/// News from work that an [`Effect`] started.
pub(super) enum News {
    Edited(anyhow::Result<Vec<u8>>),
    Previewed(u64, Box<Result<Preview, plan::WriteError>>),
    Progress(Progress),
    Committed(Box<WriteOutcome>),
}

#[derive(Default)]
enum WriteStage {
    #[default]
    Idle,
    Checking(WriteRequest),
    Typing(Prompt, Option<Line>),
    InEditor,
    Previewing,
    Reviewing(Box<Preview>, Dialog),
    Committing(Line, Brake),
    /// A refusal, or what was written before a failure.
    Telling(Dialog),
}

#[derive(Default)]
pub(super) struct Writing {
    stage: WriteStage,
    draft: Option<TypedText>,
    /// Edits that were refused or not confirmed, for the next `e` on their objects.
    kept: HashMap<ObjectKey, TypedText>,
    /// Counts previews, so that a late answer to one that was given up is dropped.
    serial: u64,
    /// When the open review replaced another, or a `y` last came too soon after that.
    replaced: Option<Instant>,
    /// The finding that this flow is to fix, and its other ways.
    fixing: Option<Fixing>,
    ways: Vec<Offer>,
    written: Vec<Written>,
    /// The finding that the last write was to fix.
    fixed: Option<Fixing>,
    pub verdict: Option<Line>,
    pub effects: Vec<Effect>,
}

fn say(role: Role, text: impl AsRef<str>) -> ScreenRequest {
    ScreenRequest::Say(Line::prose(role, text))
}

pub(super) fn request_for(offer: &Offer) -> ScreenRequest {
    match &offer.choice {
        Suggested::Open(key) => ScreenRequest::Open(Place::Object(key.clone())),
        Suggested::Edit(key, field) => ScreenRequest::Write(WriteRequest::Edit(key.clone(), field.clone())),
        Suggested::Copy(command) => ScreenRequest::Copy(command.clone()),
        Suggested::Write(intent) => ScreenRequest::Write(WriteRequest::Write(intent.clone())),
    }
}

impl Writing {
    pub fn is_busy(&self) -> bool {
        !matches!(self.stage, WriteStage::Idle)
    }

    pub fn is_committing(&self) -> bool {
        matches!(self.stage, WriteStage::Committing(..))
    }

    pub fn begin(&mut self, request: WriteRequest) {
        self.fixing = None;
        self.go_on(request);
    }

    fn go_on(&mut self, request: WriteRequest) {
        (self.draft, self.ways) = (None, Vec::new());
        self.serial += 1;
        match request {
            WriteRequest::Write(intent) => self.preview(intent),
            request => self.stage = WriteStage::Checking(request),
        }
    }

    /// Finds out what to change, and whether the admin may, before anything is typed.
    pub fn lookup(&self, inputs: &Arc<Inputs>) -> Option<ScreenJob> {
        let WriteStage::Checking(request) = &self.stage else { return None };
        let (request, serial, inputs) = (request.clone(), self.serial, inputs.clone());
        Some(Box::new(move |view| {
            let (aim, fixing) = request.aim(view, &inputs);
            Output::Lookup((!view.is_loading()).then(|| ScreenRequest::Aimed(serial, aim.into(), fixing)))
        }))
    }

    /// Takes the lookup's answer, if it is still awaited.
    pub fn checked(&mut self, answer: ScreenRequest) -> ScreenRequest {
        let (WriteStage::Checking(_), ScreenRequest::Aimed(serial, aim, fixing)) = (&self.stage, answer) else {
            return ScreenRequest::Nothing;
        };
        if serial != self.serial {
            return ScreenRequest::Nothing;
        }
        self.fixing = fixing.or(self.fixing.take());
        match *aim {
            Aim::Compose(shown, field) => {
                let text =
                    field.as_ref().map_or_else(|| editor::text(&shown), |field| editor::field_text(&shown, field));
                let kept = self.kept.get(&shown.key).filter(|kept| kept.field == field && kept.shown.uid == shown.uid);
                self.compose(kept.cloned().unwrap_or(TypedText { shown, field, text }), None);
            }
            Aim::Review(intent, ways) => {
                self.ways = ways;
                self.preview(intent);
            }
            Aim::Choose(lines, offers) => self.stage = WriteStage::Telling(Dialog::choice(lines, offers)),
            Aim::Refuse(reason) => {
                self.stage = WriteStage::Idle;
                return ScreenRequest::Say(reason);
            }
        }
        ScreenRequest::Nothing
    }

    fn compose(&mut self, mut draft: TypedText, error: Option<&plan::WriteError>) {
        match &draft.field {
            Some(field) if !draft.text.contains('\n') && draft.text.len() < prompt::LONGEST / 2 => {
                let label = Line::new(Role::Key, field.last().map(ToString::to_string).unwrap_or_default())
                    .and(Role::Hint, " = ");
                let error = error.map(|error| Line::prose(Role::Error, error.message.replace('\n', " ")));
                self.stage = WriteStage::Typing(Prompt::new(label, &draft.text), error);
            }
            field => {
                if let Some(error) = error.filter(|_| field.is_none()) {
                    draft.text = editor::reopened(&draft.text, error);
                }
                self.effects.push(Effect::Edit(draft.text.clone()));
                self.stage = WriteStage::InEditor;
            }
        }
        self.draft = Some(draft);
    }

    fn submit(&mut self, text: String) -> ScreenRequest {
        let Some(draft) = &mut self.draft else { return ScreenRequest::Nothing };
        draft.text = text;
        let read = match &draft.field {
            Some(field) => editor::read_field(&draft.shown, field, &draft.text).map(Some),
            None => editor::read(&draft.shown, &draft.text),
        };
        match read {
            Ok(Some(intent)) => self.preview(intent),
            Ok(None) => {
                self.finish();
                return say(Role::Info, "Nothing was changed.");
            }
            Err(error) => self.refused(&error),
        }
        ScreenRequest::Nothing
    }

    fn preview(&mut self, intent: Intent) {
        self.serial += 1;
        self.effects.push(Effect::Preview(self.serial, intent));
        self.stage = WriteStage::Previewing;
    }

    /// A refused edit reopens with the error, unless it comes back as it was refused before, or there is another way to offer.
    fn refused(&mut self, error: &plan::WriteError) {
        let is_repeat = |draft: &TypedText| self.kept.get(&draft.shown.key).is_some_and(|kept| kept.text == draft.text);
        let fits_prompt = |draft: &TypedText| draft.field.is_none() || !draft.text.contains('\n');
        match self.draft.clone() {
            Some(draft) if error.offers.is_empty() && fits_prompt(&draft) && !is_repeat(&draft) => {
                self.compose(draft, Some(error))
            }
            draft => {
                self.stage =
                    WriteStage::Telling(Dialog::refusal(Vec::new(), error, draft.is_some()).offering(&self.ways))
            }
        }
        self.keep_draft();
    }

    fn keep_draft(&mut self) {
        self.kept.extend(self.draft.iter().map(|draft| (draft.shown.key.clone(), draft.clone())));
    }

    /// Ends the flow with nothing left to keep.
    fn finish(&mut self) {
        if let Some(draft) = self.draft.take() {
            self.kept.remove(&draft.shown.key);
        }
        self.stage = WriteStage::Idle;
    }

    pub fn hear(&mut self, news: News) -> ScreenRequest {
        match news {
            News::Edited(Ok(bytes)) => match encoding_rs::UTF_8.decode(&bytes) {
                (text, _, false) => return self.submit(text.into_owned()),
                (text, _, true) => {
                    self.draft.iter_mut().for_each(|draft| draft.text = text.to_string());
                    self.keep_draft();
                    self.stage = WriteStage::Idle;
                    return say(
                        Role::Error,
                        "The file is not UTF-8, so nothing was changed. Edit again to correct it.",
                    );
                }
            },
            News::Edited(Err(error)) => {
                self.stage = WriteStage::Idle;
                return say(Role::Error, format!("{error:#}"));
            }
            News::Previewed(serial, _) if serial != self.serial || !matches!(self.stage, WriteStage::Previewing) => {}
            News::Previewed(_, result) => match *result {
                Ok(preview)
                    if preview.review().is_noop() && preview.review().offers.is_empty() && self.draft.is_some() =>
                {
                    self.finish();
                    return say(Role::Info, "The server would change nothing, so nothing was written.");
                }
                Ok(preview) => self.review(preview, Vec::new()),
                Err(error) => self.refused(&error),
            },
            News::Progress(Progress { what, done, total }) => {
                if let WriteStage::Committing(line, _) = &mut self.stage {
                    *line = Line::new(Role::Warning, format!("{what} ({done}/{total})…"))
                        .then(super::frame::hint("Esc", "stop"));
                }
            }
            News::Committed(outcome) => return self.committed(*outcome),
        }
        ScreenRequest::Nothing
    }

    fn review(&mut self, preview: Preview, lead: Vec<Line>) {
        let dialog = Dialog::review(lead, preview.review(), self.draft.is_some()).offering(&self.ways);
        self.stage = WriteStage::Reviewing(Box::new(preview), dialog);
    }

    fn committed(&mut self, WriteOutcome { written, end }: WriteOutcome) -> ScreenRequest {
        let lines = if written.is_empty() { Vec::new() } else { review::written(&written) };
        if !written.is_empty() {
            (self.written, self.verdict, self.fixed) = (written, None, self.fixing.clone());
        }
        match end {
            End::Done => {
                self.finish();
                match lines.as_slice() {
                    [] => return say(Role::Info, "Nothing needed to be written."),
                    [one] => self.verdict = Some(one.clone()),
                    _ => self.stage = WriteStage::Telling(Dialog::notice("Written", lines)),
                }
            }
            End::Changed(preview) => {
                self.replaced = Some(Instant::now());
                let warning = Line::prose(Role::Warning, "What follows is not written yet. Review it again.");
                self.review(*preview, [lines, vec![warning, Line::blank()]].concat());
            }
            End::Failed(error) => {
                self.keep_draft();
                self.stage = WriteStage::Telling(Dialog::refusal(lines, &error, self.draft.is_some()));
            }
        }
        ScreenRequest::Nothing
    }

    /// Watches what was written last. It tells the worst that became of it, or else how a fix is getting on.
    pub fn watch(&self, inputs: &Arc<Inputs>) -> Option<ScreenJob> {
        let written: Vec<_> = self.written.iter().filter(|written| written.is_watchable()).take(20).cloned().collect();
        let (fixed, inputs) = (self.fixed.clone(), inputs.clone());
        (!written.is_empty() || fixed.is_some()).then(|| -> ScreenJob {
            Box::new(move |view| {
                let verdicts = written.iter().map(|written| (written, plan::verdict(view, written)));
                let worst = verdicts.max_by_key(|(_, verdict)| verdict.is_lost());
                Output::Verdict(match fixed.filter(|_| worst.as_ref().is_none_or(|(_, verdict)| !verdict.is_lost())) {
                    Some(fixed) => fixed.recovery(view, &inputs).map(|recovery| review::recovery(&recovery)),
                    None => worst.map(|(written, verdict)| review::verdict(written, &verdict)),
                })
            })
        })
    }

    pub fn input(&mut self, input: &Input) -> ScreenRequest {
        let code = input.as_key_press_event().map(|key| key.code);
        let reply = match &mut self.stage {
            WriteStage::Typing(prompt, _) if code == Some(KeyCode::Enter) => {
                let text = prompt.text().to_owned();
                return self.submit(text);
            }
            WriteStage::Typing(..) if code == Some(KeyCode::Esc) => {
                self.finish();
                return ScreenRequest::Nothing;
            }
            WriteStage::Typing(prompt, error) => {
                if !prompt.input(input) && input.is_paste() {
                    *error = Some(Line::prose(Role::Error, "That is too much to paste here. Edit the object instead."));
                }
                return ScreenRequest::Nothing;
            }
            WriteStage::Checking(..) | WriteStage::Previewing if code == Some(KeyCode::Esc) => DialogResult::Cancel,
            WriteStage::Committing(_, brake) if code == Some(KeyCode::Esc) => {
                brake.pull();
                DialogResult::Stay
            }
            WriteStage::Reviewing(_, dialog) | WriteStage::Telling(dialog) => dialog.input(input),
            _ => DialogResult::Stay,
        };
        match (reply, std::mem::take(&mut self.stage)) {
            (DialogResult::Confirm(consent), WriteStage::Reviewing(preview, _)) if self.may_confirm(&consent) => {
                self.stage = WriteStage::Committing(Line::new(Role::Warning, "Writing…"), preview.brake());
                self.effects.push(Effect::Commit(preview, consent));
            }
            (DialogResult::Copy, WriteStage::Reviewing(preview, dialog)) => {
                let commands = preview.review().commands();
                self.stage = WriteStage::Reviewing(preview, dialog);
                return ScreenRequest::Copy(commands);
            }
            (DialogResult::Idle, stage) => {
                self.stage = stage;
                return say(Role::Warning, "Nothing here can be committed as it is.");
            }
            (DialogResult::Cancel, WriteStage::Telling(_)) if self.draft.take().is_some() => {
                return say(Role::Info, "Your edit is kept, and opens again at the next edit.");
            }
            (DialogResult::Cancel, WriteStage::Telling(_)) => {}
            (DialogResult::Cancel, _) => {
                self.finish();
                return say(Role::Info, "Cancelled. Nothing was written.");
            }
            (DialogResult::Edit, stage) => match self.draft.take() {
                Some(draft) => self.compose(draft, None),
                None => self.stage = stage,
            },
            (DialogResult::Take(offer), _) => {
                self.keep_draft();
                // Another way is still a way to the same end.
                match request_for(&offer) {
                    ScreenRequest::Write(request) => self.go_on(request),
                    other => return other,
                }
                return ScreenRequest::Hurry(Worker::Lookup);
            }
            (_, stage) => self.stage = stage,
        }
        ScreenRequest::Nothing
    }

    fn may_confirm(&mut self, consent: &Consent) -> bool {
        self.replaced = self.replaced.filter(|at| at.elapsed() < BOUNCE).map(|_| Instant::now());
        self.replaced.is_none() || *consent != Consent::Yes
    }

    pub fn scroll(&mut self, direction: Action) {
        if let WriteStage::Reviewing(_, dialog) | WriteStage::Telling(dialog) = &mut self.stage {
            dialog.scroll(direction);
        }
    }

    pub fn prepare(&mut self, body: Rect) {
        if let WriteStage::Reviewing(_, dialog) | WriteStage::Telling(dialog) = &mut self.stage {
            dialog.prepare(body);
        }
    }

    /// What to show above the footer while a field is typed.
    pub fn caption(&self) -> Option<Line> {
        let (WriteStage::Typing(_, error), Some(TypedText { shown, field: Some(field), .. })) =
            (&self.stage, &self.draft)
        else {
            return None;
        };
        let help = || {
            let subject =
                Line::new(Role::Plain, format!("Patch {} ", shown.key.short())).and(Role::Key, field.to_string());
            let is_encoded = shown.kind().is("", "Secret") && field.is_under(&["data"]);
            let form = if is_encoded { (Role::Warning, "  in base64") } else { (Role::Dim, "  as YAML") };
            subject.and(form.0, form.1).and(Role::Dim, "; empty removes it. Enter shows the review.").hanging(0)
        };
        Some(error.clone().unwrap_or_else(help))
    }

    pub fn draw(&self, canvas: &mut Canvas, footer: Rect) {
        let waiting =
            |text: &str| Line::new(Role::Info, format!(" {text}")).and(Role::Hint, "  Esc").and(Role::Dim, " cancel");
        match &self.stage {
            WriteStage::Idle | WriteStage::InEditor => {}
            WriteStage::Checking(..) => canvas.line(footer, &waiting("Looking at what can be changed…"), 0),
            WriteStage::Previewing => canvas.line(footer, &waiting("Asking the server what this would do…"), 0),
            WriteStage::Committing(progress, _) => {
                canvas.line(footer, &Line::new(Role::Plain, " ").then(progress.clone()), 0)
            }
            WriteStage::Typing(prompt, _) => prompt.draw(canvas, footer),
            WriteStage::Reviewing(_, dialog) | WriteStage::Telling(dialog) => dialog.draw(canvas, footer),
        }
    }
}
