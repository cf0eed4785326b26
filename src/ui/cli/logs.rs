//! `--logs`, `--audit-log` and `--operator`.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;

use super::session::Session;
use crate::analysis::diagnose::Inputs;
use crate::analysis::diagnose::operator::WorkloadName;
use crate::analysis::logs::{self, Digest};
use crate::io::archive::{CarriedFile, FileRole};
use crate::io::saved_log;

#[derive(Clone, Default, clap::Args)]
#[group(skip)]
pub(super) struct LogArgs {
    /// A saved or exported operator log, or one pasted error; - is standard input
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    logs: Option<PathBuf>,
    /// The API server's audit log, for refused requests and exact authors
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    audit_log: Option<PathBuf>,
    /// The Deployment, StatefulSet or DaemonSet that is the operator, if another or none is found
    #[arg(long, value_name = "NAMESPACE/NAME")]
    operator: Option<WorkloadName>,
}

impl LogArgs {
    pub fn is_empty(&self) -> bool {
        self.paths().next().is_none() && self.operator.is_none()
    }

    pub fn reads_stdin(&self) -> bool {
        self.paths().any(|(_, path)| is_stdin(path))
    }

    /// The logs that were passed, or else those that were recorded with an archive.
    pub async fn inputs(&self, session: &mut Session) -> anyhow::Result<Inputs> {
        if let Some(operator @ WorkloadName { namespace, name }) = &self.operator {
            match session.settle(|view| operator.find(view)).await {
                Ok(Some(_)) => {}
                Ok(None) => bail!("--operator: {namespace} has no Deployment, StatefulSet or DaemonSet called {name}"),
                Err(gap) => bail!("--operator: cannot read {namespace}/{name}: {gap}"),
            }
        }
        let (recorded, now) =
            session.archive.as_ref().map_or((&[][..], Timestamp::now()), |archive| (&archive.files, archive.end));
        let mut inputs = Inputs { operator: self.operator.clone(), ..of_files(recorded, now)? };
        self.read_each(|role, _, input| add(&mut inputs, role, input, now))?;
        Ok(inputs)
    }

    /// The parts of the logs that a diagnosis reads, without Secret values, to keep in a recording.
    pub fn files(&self) -> anyhow::Result<Vec<CarriedFile>> {
        let mut files = Vec::new();
        self.read_each(|role, path, input| {
            let text = if role == FileRole::AuditLog { logs::audit_excerpt(input) } else { logs::excerpt(input) }?;
            files.push(CarriedFile { role, name: path.display().to_string(), text });
            Ok(())
        })?;
        Ok(files)
    }

    pub fn without_files(&self) -> Self {
        Self { operator: self.operator.clone(), ..Self::default() }
    }

    fn paths(&self) -> impl Iterator<Item = (FileRole, &Path)> {
        let paths = [(FileRole::Log, &self.logs), (FileRole::AuditLog, &self.audit_log)];
        paths.into_iter().filter_map(|(role, path)| Some((role, path.as_deref()?)))
    }

    fn read_each(
        &self,
        mut read: impl FnMut(FileRole, &Path, &mut dyn Read) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        ensure!(
            self.paths().filter(|(_, path)| is_stdin(path)).count() <= 1,
            "only one of the inputs can be standard input"
        );
        self.paths().try_for_each(|(role, path)| {
            open(path)
                .and_then(|mut input| read(role, path, &mut input))
                .with_context(|| format!("cannot read {}", path.display()))
        })
    }
}

/// The logs among a recording's files.
pub(super) fn of_files(files: &[CarriedFile], now: Timestamp) -> anyhow::Result<Inputs> {
    let mut inputs = Inputs::default();
    for file in files.iter().filter(|file| !file.text.is_empty()) {
        add(&mut inputs, file.role, &mut file.text.as_bytes(), now)?;
    }
    Ok(inputs)
}

fn add(inputs: &mut Inputs, role: FileRole, input: &mut dyn Read, now: Timestamp) -> anyhow::Result<()> {
    match role {
        FileRole::Log => inputs.logs = Some(Digest::of_log(input, now)?),
        FileRole::AuditLog => {
            let digest = Digest::of_audit_log(input)?;
            ensure!(
                digest.records > 0,
                "it has no audit events, as the API server writes them or as EKS, GKE or AKS exports them"
            );
            inputs.audit = Some(digest);
        }
        FileRole::Manifests => {}
    }
    Ok(())
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn open(path: &Path) -> anyhow::Result<impl Read> {
    Ok(if is_stdin(path) { saved_log::read(io::stdin().lock()) } else { saved_log::open(std::fs::File::open(path)?) }?)
}
