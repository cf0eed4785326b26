//! The user's own project files.

use anyhow::{Context, anyhow};

use super::{folder, read_text, yaml_files};
use crate::model::project::{self, Project};

/// Those of `projects/` in the configuration folder, in the order of their files' names.
pub fn own_projects() -> anyhow::Result<Vec<Project>> {
    let Some(folder) = folder().map(|folder| folder.join("projects")) else { return Ok(Vec::new()) };
    let mut files = yaml_files(&folder).with_context(|| format!("cannot read {}", folder.display()))?;
    // Editors and file managers leave their locks and notes under such names.
    files.retain(|(name, path)| !name.starts_with(['.', '#', '~']) && !path.is_dir());
    files.sort();
    let mut projects = Vec::new();
    for (_, path) in files {
        projects.extend(project::read(&read_text(&path)?).map_err(|mistake| anyhow!("{}: {mistake}", path.display()))?);
    }
    Ok(projects)
}
