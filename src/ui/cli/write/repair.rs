//! `repair`: the repairs of the UI's menu, by name.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::{Answers, load, named, placed};
use crate::analysis::plan::{Repair, some_of, workloads};
use crate::analysis::projects::helm;
use crate::io::archive::{Archive, ArchiveKind, manifests};
use crate::model::fields::{Manager, Ownership};
use crate::model::object::Object;
use crate::ui::cli::args::{Global, TargetArgs};
use crate::ui::cli::session::Session;

#[derive(clap::Args)]
#[group(id = "repair")]
pub(in crate::ui::cli) struct RepairArgs {
    #[command(subcommand)]
    command: RepairCommand,
    #[command(flatten)]
    pub(super) answers: Answers,
}

#[derive(clap::Subcommand)]
enum RepairCommand {
    /// Delete an object and create it from a manifest that changes an immutable field
    Recreate {
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        files: manifests::ManifestArgs,
    },
    /// Remove a manager from its fields, and keep the values
    DropManager {
        #[command(flatten)]
        target: TargetArgs,
        /// As `fields` shows it: NAME, or 'NAME (Apply)' where several have that name
        #[arg(long, value_name = "NAME")]
        manager: String,
        /// Remove the fields that only this manager holds instead
        #[arg(long)]
        remove_fields: bool,
    },
    /// Give the fields that our writes took back to their former managers
    HandBack(TargetArgs),
    /// Store a CRD's resources in its storage version, then trim storedVersions
    Migrate {
        /// The CRD's name, or its kind in any spelling
        crd: String,
    },
    /// Create a deleted object again, as a recording or a dump last saw it
    Restore {
        #[command(flatten)]
        target: TargetArgs,
        /// A file that `record` wrote, or a dump
        #[arg(long, value_name = "PATH")]
        recording: PathBuf,
    },
    /// Remove one finalizer
    RemoveFinalizer {
        #[command(flatten)]
        target: TargetArgs,
        /// The finalizer to remove
        #[arg(long, value_name = "NAME")]
        finalizer: String,
    },
    /// Delete a Pod, or a StatefulSet without its Pods, for its controller to make again
    Replace(TargetArgs),
    /// Restart a workload's Pods, as `kubectl rollout restart` does
    Restart(TargetArgs),
    /// Give a workload the Pod template of its last good revision
    Rollback(TargetArgs),
    /// Grow a StatefulSet's volume claims to the size of their templates
    Expand(TargetArgs),
    /// Ask its operator to look at a resource now
    Reconcile(TargetArgs),
    /// Set the switch by which its operator leaves a resource alone
    Pause(SwitchArgs),
    /// Put the switch that `pause` set back as it was
    Resume(SwitchArgs),
}

#[derive(clap::Args)]
struct SwitchArgs {
    #[command(flatten)]
    target: TargetArgs,
    /// Another of its switches, by the key of its annotation or label
    #[arg(long, value_name = "NAME")]
    switch: Option<String>,
}

impl RepairArgs {
    pub(super) async fn repair(&self, session: &mut Session, global: &Global) -> anyhow::Result<Repair> {
        let key = |session: &Session, target| named(session, target).map(|(key, _)| key);
        Ok(match &self.command {
            RepairCommand::Recreate { target, files } => {
                let wanted = (!target.words.is_empty()).then(|| key(session, target)).transpose()?;
                let mut manifests = load(session, global, files)?;
                manifests.retain(|manifest| wanted.as_ref().is_none_or(|wanted| *wanted == manifest.key));
                let manifest = manifests.pop().context("no manifest is that object's")?;
                if !manifests.is_empty() {
                    bail!("there are several manifests: name the object to recreate, as TYPE/NAME");
                }
                Repair::Recreate { object: manifest.key.clone(), replacement: placed(manifest) }
            }
            RepairCommand::DropManager { target, manager, remove_fields } => {
                let object = key(session, target)?;
                let manager = manager_named(&Ownership::of(&session.object(target).await?.value()), manager)?;
                match remove_fields {
                    true => Repair::RemoveFieldsOf { object, manager },
                    false => Repair::DropManager { object, manager, fields: None },
                }
            }
            RepairCommand::Replace(target) => Repair::Replace { object: found(session, target).await? },
            RepairCommand::Restart(target) => {
                Repair::Restart { workload: workload(session, target).await?.key.clone() }
            }
            RepairCommand::Rollback(target) => {
                let workload = workload(session, target).await?;
                let earlier = session.settle(|view| workloads::earlier_revision(view, &workload)).await;
                let earlier =
                    earlier.with_context(|| format!("no earlier revision of {} can be read", workload.key))?;
                Repair::RollBack { workload: workload.key.clone(), template: earlier.template }
            }
            RepairCommand::Expand(target) => {
                let set = workload(session, target).await?;
                let growth = session.settle(|view| workloads::growth(view, &set.value())).await;
                Repair::Several(
                    growth.with_context(|| format!("no claim of {} is smaller than its template", set.key))?.1,
                )
            }
            RepairCommand::Reconcile(target) => Repair::Reconcile { resource: key(session, target)? },
            RepairCommand::HandBack(target) => Repair::HandBack { object: key(session, target)? },
            RepairCommand::Migrate { crd } => {
                let name = crd.split_once('/').map_or(crd.as_str(), |(_, name)| name);
                Repair::MigrateStoredVersions { crd: session.store().catalog().resolve(name)?.0.full_name() }
            }
            RepairCommand::Restore { target, recording } => {
                let (object, archive) = (key(session, target)?, Archive::open(recording)?);
                let store = archive.store();
                let deleted = store.view(archive.end).history().deleted(&object).map(|version| version.object.clone());
                let last = deleted.or_else(|| store.view(archive.end).get(&object).found());
                let last = last.with_context(|| format!("{} does not hold {object}", recording.display()))?;
                // A Helm record is recorded with its masks inside gzip, where no later guard can see them.
                if archive.form != ArchiveKind::Dump && (object.kind.is("", "Secret") || helm::is_record(&last)) {
                    bail!("cannot restore {object}: a recording holds no Secret values and no whole Helm release");
                }
                Repair::Restore { last }
            }
            RepairCommand::RemoveFinalizer { target, finalizer } => {
                Repair::RemoveFinalizer { object: key(session, target)?, finalizer: finalizer.clone() }
            }
            RepairCommand::Pause(SwitchArgs { target, switch }) => {
                Repair::Pause { object: key(session, target)?, switch: switch.clone() }
            }
            RepairCommand::Resume(SwitchArgs { target, switch }) => {
                Repair::Resume { object: key(session, target)?, switch: switch.clone() }
            }
        })
    }
}

async fn found(session: &mut Session, target: &TargetArgs) -> anyhow::Result<Arc<Object>> {
    named(session, target)?;
    session.object(target).await
}

async fn workload(session: &mut Session, target: &TargetArgs) -> anyhow::Result<Arc<Object>> {
    let object = found(session, target).await?;
    ensure!(object.kind().is_workload(), "{} is no Deployment, StatefulSet or DaemonSet", object.key);
    Ok(object)
}

fn manager_named(ownership: &Ownership, name: &str) -> anyhow::Result<Manager> {
    let all: std::collections::BTreeSet<_> = ownership.entries().iter().map(|entry| &entry.manager).collect();
    let fitting: Vec<_> = all.iter().filter(|manager| manager.name == name || manager.to_string() == name).collect();
    match fitting.as_slice() {
        [one] => Ok(Manager::clone(one)),
        [] => bail!("it has no manager {name}; it has {}", some_of(&Vec::from_iter(all))),
        several => bail!("several managers are called {name}: pass one of {}", some_of(several)),
    }
}
