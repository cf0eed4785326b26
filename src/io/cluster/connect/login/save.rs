//! Writing refreshed tokens to the kubeconfig, and changing nothing else in it.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use regex::Regex;
use serde_json::Value;

use crate::io::cluster::connect::kubeconfig::{documents, read_file};
use crate::model::object::items;
use crate::model::yaml;

/// kubectl holds its lock for milliseconds.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const KEPT: &str = "so the refresh token was not used";

/// Fails if new tokens could not be written to the file.
pub(super) fn check_file(path: &Path) -> anyhow::Result<()> {
    let is_writable = path.metadata().is_ok_and(|found| found.is_file() && !found.permissions().readonly());
    ensure!(
        is_writable && File::options().write(true).open(path).is_ok(),
        "{} is read-only and could not keep the new tokens, {KEPT}",
        path.display()
    );
    Ok(())
}

/// Fails if kubectl's lock cannot be had.
pub(super) fn check_lock(path: &Path) -> anyhow::Result<()> {
    let name = LockFile::name(path);
    match LockFile::take(path) {
        Ok(_lock) => Ok(()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            anyhow::bail!("{} is locked, {KEPT}; if no kubectl is running, remove {}", path.display(), name.display())
        }
        Err(error) => anyhow::bail!("cannot create {} ({error}), {KEPT}", name.display()),
    }
}

/// Waits until no other run of ours is refreshing a user of this file, and keeps them waiting until it is dropped.
///
/// kubectl's lock will not do: kubectl does not wait for it, and would lose tokens that it got while we held it.
pub(super) fn take_turn(path: &Path) -> anyhow::Result<File> {
    // On Windows a lock keeps readers out too, so it is put on a file in the user's own temporary folder.
    let turn = if cfg!(windows) {
        File::options().create(true).write(true).truncate(false).open(std::env::temp_dir().join("kubectl-operand.lock"))
    } else {
        File::options().write(true).open(path)
    }?;
    // A file system without locks leaves us no worse off than kubectl.
    turn.lock().ok();
    Ok(turn)
}

/// Sets keys in the `auth-provider` of a user.
pub(super) fn store(path: &Path, user: &str, changes: &[(&str, &str)]) -> anyhow::Result<()> {
    // The old token is spent by now, so a lock that has since been left behind must not stop us.
    let _lock = LockFile::take(path);
    let old = read_file(path)?;
    let mut text = encoding_rs::UTF_8.decode(&old).0.into_owned();
    for (key, value) in changes {
        text = with_setting(&text, user, key, value).with_context(|| format!("{} has changed", path.display()))?;
    }
    // In place, as kubectl does, which keeps links, owner and mode. The file grows before anything is overwritten
    // and shrinks after, so that neither a full disk nor a reader finds it cut short.
    let mut file = File::options().write(true).open(path)?;
    let blank = |length: usize| "\n".repeat(length);
    file.seek(io::SeekFrom::End(0))?;
    file.write_all(blank(text.len().saturating_sub(old.len())).as_bytes())?;
    file.rewind()?;
    file.write_all(format!("{text}{}", blank(old.len().saturating_sub(text.len()))).as_bytes())?;
    file.set_len(text.len() as u64)?;
    Ok(file.sync_all()?)
}

/// The file that kubectl creates beside a kubeconfig while it changes it.
struct LockFile(PathBuf);

impl LockFile {
    fn name(path: &Path) -> PathBuf {
        path.with_added_extension("lock")
    }

    fn take(path: &Path) -> io::Result<Self> {
        let (name, start) = (Self::name(path), Instant::now());
        loop {
            match File::create_new(&name) {
                Ok(_) => return Ok(Self(name)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists && start.elapsed() < LOCK_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).ok();
    }
}

fn parse(text: &str) -> Vec<Option<Value>> {
    documents(text.as_bytes()).into_iter().map(|document| Some(document.ok()?.value)).collect()
}

/// The text with one setting changed. An edit of the text, which keeps comments and layout, is taken if it reads
/// back as wanted. Otherwise the file is written anew, as kubectl always writes it.
fn with_setting(text: &str, user: &str, key: &str, value: &str) -> Option<String> {
    let mut wanted = parse(text);
    let first = wanted.first_mut()?.as_mut()?;
    let index = items(&first["users"]).iter().position(|entry| entry["name"] == user)?;
    let config = first.pointer_mut(&format!("/users/{index}/user/auth-provider/config"))?.as_object_mut()?;
    config.insert(key.to_owned(), value.into());
    if let Some(edited) = edits(text, key, value)?.find(|edited| parse(edited) == wanted) {
        return Some(edited);
    }
    Some(wanted.iter().flatten().map(yaml::to_string).collect::<Vec<_>>().join("---\n"))
}

/// Ways to set a key: in place of each value that it has in the text, or else before each `refresh-token`.
fn edits(text: &str, key: &str, value: &str) -> Option<impl Iterator<Item = String>> {
    let entry = |key| Regex::new(&format!(r#"(["']?{key}["']?[ \t]*:)[ \t]*("[^"]*"|'[^']*'|[^\s,}}#]*)"#)).ok();
    let (plain, quoted) = (yaml::key(value), Value::from(value).to_string());
    let mut splices = Vec::new();
    for found in entry(key)?.captures_iter(text) {
        let old = found.get(2)?;
        let space = if found.get(1)?.end() == old.start() && old.is_empty() { " " } else { "" };
        splices
            .push((old.range(), format!("{space}{}", if old.as_str().starts_with('"') { &quoted } else { &*plain })));
    }
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    for found in entry("refresh-token")?.find_iter(text) {
        let (before, place) = (text.get(..found.start())?, found.start()..found.start());
        let indent = before.rsplit('\n').next()?;
        splices.push((place.clone(), format!("\"{key}\": {quoted}, ")));
        splices.push((place, format!("{key}: {plain}{newline}{indent}")));
    }
    Some(splices.into_iter().map(move |(range, new)| {
        let mut edited = text.to_owned();
        edited.replace_range(range, &new);
        edited
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{parse, with_setting};

    /// Two users with the same tokens. Only the second is to change.
    fn file(config: &str) -> String {
        let user = |name| format!("- name: {name} # mine\n  user:\n    auth-provider:\n      config:{config}\n");
        format!("# id-token: none\nzone: 1\nusers:\n{}{}", user("bob"), user("anna"))
    }

    #[test]
    fn only_the_setting_changes() {
        for (before, after) in [
            (
                "\n        id-token: a # old\n        refresh-token: r",
                "\n        id-token: x.y # old\n        refresh-token: r",
            ),
            ("\n        id-token:\n        refresh-token: r", "\n        id-token: x.y\n        refresh-token: r"),
            ("\n        refresh-token: 'r'", "\n        id-token: x.y\n        refresh-token: 'r'"),
            (r#" {"id-token":"","refresh-token":"r"}"#, r#" {"id-token":"x.y","refresh-token":"r"}"#),
            (" {refresh-token: r}", r#" {"id-token": "x.y", refresh-token: r}"#),
        ] {
            let text = file(before);
            let wanted = format!("{}{after}\n", text.strip_suffix(&format!("{before}\n")).unwrap());
            assert_eq!(with_setting(&text, "anna", "id-token", "x.y").unwrap(), wanted);
        }
        assert_eq!(with_setting(&file(" {}"), "carl", "id-token", "x.y"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn any_token_reads_back(
            token in "[ -~é]{1,8}",
            config in prop::sample::select(vec![
                "\n        refresh-token: r",
                "\n        refresh-token: >-\n          r",
                " {refresh-token: 'r''s'}",
                r#" {"refresh-token": "r\"s"}"#,
            ]),
        ) {
            let text = file(config);
            let mut wanted = parse(&text);
            wanted[0].as_mut().unwrap()["users"][1]["user"]["auth-provider"]["config"]["refresh-token"] = token.clone().into();
            prop_assert_eq!(parse(&with_setting(&text, "anna", "refresh-token", &token).unwrap()), wanted);
        }
    }
}
