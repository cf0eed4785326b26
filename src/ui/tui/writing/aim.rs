//! What a key is to change, worked out before anything is typed: a finding's fix, or the field that a value comes from.

use std::sync::Arc;

use crate::analysis::diagnose::{self, Fixing, Inputs};
use crate::analysis::family::Family;
use crate::analysis::finding::Finding;
use crate::analysis::plan::{self, Intent, Offer, lead};
use crate::analysis::store::{Lookup, View};
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey};
use crate::ui::present::diagnosis::place_of;
use crate::ui::present::{Line, Role};

#[derive(Clone)]
pub(in crate::ui::tui) enum WriteRequest {
    /// Edit an object, or one field of it. If its resource sets that, the admin is led there first.
    Change(ObjectKey, Option<FieldPath>),
    /// The same, once the admin has chosen it.
    Edit(ObjectKey, Option<FieldPath>),
    Write(Intent),
    Fix(Arc<Finding>),
    /// The same, for a finding of a diagnosis that was not whole yet. It may turn out to be an effect.
    FixEarly(Arc<Finding>),
}

#[derive(Clone)]
pub(in crate::ui::tui) enum Aim {
    /// The admin may write to the object, so the change can be typed.
    Compose(Arc<Object>, Option<FieldPath>),
    /// With the other ways that its review is to offer.
    Review(Intent, Vec<Offer>),
    Choose(Vec<Line>, Vec<Offer>),
    Refuse(Line),
}

impl WriteRequest {
    pub(super) fn aim(&self, view: &View, inputs: &Inputs) -> (Aim, Option<Fixing>) {
        match self {
            Self::Change(key, field) => (led(view, key, field).unwrap_or_else(|| compose(view, key, field)), None),
            Self::Edit(key, field) => (compose(view, key, field), None),
            Self::Write(intent) => (Aim::Review(intent.clone(), Vec::new()), None),
            Self::Fix(finding) => (fix(view, finding), Some(Fixing::of(view, finding))),
            Self::FixEarly(early) => {
                let findings = diagnose::judged_again(view, early, inputs);
                match place_of(early, &findings).and_then(|place| findings.get(place)) {
                    Some(finding) => (fix(view, finding), Some(Fixing::of(view, finding))),
                    None => (Aim::Refuse(Line::new(Role::Info, "There is no finding to fix.")), None),
                }
            }
        }
    }
}

fn compose(view: &View, key: &ObjectKey, field: &Option<FieldPath>) -> Aim {
    let refuse = |role, text: String| Aim::Refuse(Line::prose(role, text));
    match (view.get(key), plan::missing_right(view, key)) {
        (_, Some(missing)) => refuse(Role::Error, missing),
        (Lookup::Found(object), None) => Aim::Compose(object, field.clone()),
        (Lookup::Absent, None) => refuse(Role::Warning, format!("{key} does not exist.")),
        (Lookup::Unknown(gap), None) => refuse(Role::Warning, format!("{key} cannot be read ({gap}).")),
    }
}

fn led(view: &View, key: &ObjectKey, field: &Option<FieldPath>) -> Option<Aim> {
    let family = Family::of(view, key);
    let (resource, origin) = match field {
        Some(field) => {
            lead::spec_field(view, &family, key, field).map(|(resource, origin)| (resource, Some(origin)))?
        }
        None => (lead::paired_resource(view, &family, key)?, None),
    };
    let what = if field.is_some() { "This value seems".to_owned() } else { format!("Values of {} seem", key.short()) };
    let text = format!("{what} to come from the spec of {}. A change lasts only there.", resource.short());
    let anyway = Offer::edit(key, field.clone());
    let anyway = Offer { label: format!("{} anyway", anyway.label), ..anyway };
    Some(Aim::Choose(vec![Line::prose(Role::Plain, text)], vec![Offer::edit(&resource, origin), anyway]))
}

fn fix(view: &View, finding: &Finding) -> Aim {
    let ways = diagnose::ways(view, finding);
    let told = [&finding.summary, "", &finding.next].into_iter().flat_map(|text| text.split('\n'));
    match &finding.fix {
        Some(repair) => Aim::Review(Intent::Repair(repair.clone()), ways),
        None if ways.is_empty() => {
            Aim::Refuse(Line::prose(Role::Warning, format!("Nothing here mends it. {}", finding.next)))
        }
        None => Aim::Choose(told.map(|text| Line::prose(Role::Plain, text)).collect(), ways),
    }
}
