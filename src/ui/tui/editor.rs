//! Running the user's editor on a private temporary file.

use std::io::Write;

use anyhow::{Context, ensure};

const MAX_BYTES: u64 = 32 << 20;

/// Blocks until the editor ends, and gives the file as it was saved.
pub(super) fn edit(text: &str) -> anyhow::Result<Vec<u8>> {
    let chosen = ["KUBE_EDITOR", "EDITOR"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()));
    let command = chosen.unwrap_or_else(|| if cfg!(windows) { "notepad" } else { "vi" }.to_owned());
    // Windows paths have backslashes, which a shell's rules would eat.
    let words =
        shlex::split(&if cfg!(windows) { command.replace('\\', "/") } else { command.clone() }).unwrap_or_default();
    let (program, arguments) =
        words.split_first().with_context(|| format!("cannot read the editor command {command:?}"))?;
    // A private folder takes the editor's swap and backup files with it.
    let mut folder = tempfile::Builder::new();
    #[cfg(unix)]
    folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = folder.prefix("kubectl-operand-").tempdir()?;
    let mut file = tempfile::Builder::new().prefix("edit-").suffix(".yaml").tempfile_in(&folder)?;
    file.write_all(text.as_bytes())?;
    let path = file.into_temp_path();
    let status = std::process::Command::new(program).args(arguments).arg(&path).status();
    let status = status.with_context(|| format!("cannot run the editor {program:?}: set KUBE_EDITOR"))?;
    ensure!(status.success(), "the editor failed ({status}), so nothing was changed");
    ensure!(path.metadata()?.len() <= MAX_BYTES, "the edited file is larger than 32 MiB");
    Ok(std::fs::read(&path)?)
}
