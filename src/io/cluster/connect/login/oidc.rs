//! The `oidc` auth provider: an id-token in the kubeconfig, and a refresh token that buys the next.
//!
//! Many issuers take a refresh token only once, so losing its successor logs the user out of kubectl. The refresh
//! therefore runs in a process of its own, which finishes even if we quit, are interrupted or lose the terminal.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use base64::prelude::*;
use jiff::Timestamp;
use serde_json::Value;

use super::{LoginResult, UserEntry, issuer, save};
use crate::io::cluster::connect::kubeconfig::Kubeconfig;

/// The first argument of the process that refreshes. The file and the user follow.
const MARKER: &str = "__refresh-login";
/// Like client-go, we take a token to expire this many seconds early, in case clocks differ.
const MARGIN: i64 = 10;

/// The provider's `config`.
pub(super) struct OidcSettings(BTreeMap<String, String>);

impl OidcSettings {
    fn of(user: &UserEntry) -> Self {
        Self(user.auth_provider.as_ref().map(|provider| provider.config.clone()).unwrap_or_default())
    }

    fn read(file: &Path, user: &str) -> anyhow::Result<Self> {
        Ok(Self::of(&Kubeconfig::load(Some(file))?.user(user)?))
    }

    pub fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    fn expiry(&self) -> Option<Timestamp> {
        let claims = self.get("id-token").split('.').nth(1)?.trim_end_matches('=');
        let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        Timestamp::from_second((claims["exp"].as_f64()? as i64).saturating_sub(MARGIN)).ok()
    }

    fn is_fresh(&self) -> bool {
        self.expiry().is_some_and(|expiry| expiry > Timestamp::now())
    }
}

pub(super) fn log_in(user: &UserEntry) -> anyhow::Result<LoginResult> {
    let mut settings = OidcSettings::of(user);
    if !settings.is_fresh() {
        ensure!(
            !settings.get("refresh-token").is_empty(),
            "the id-token of user {:?} has expired, and there is no refresh-token: log in again",
            user.name
        );
        refresh_apart(&user.file, &user.name)
            .with_context(|| format!("cannot refresh the expired id-token of user {:?}", user.name))?;
        settings = OidcSettings::read(&user.file, &user.name)?;
    }
    LoginResult::bearer(settings.get("id-token"), settings.expiry())
}

fn refresh_apart(file: &Path, user: &str) -> anyhow::Result<()> {
    save::check_file(file)?;
    let run = |program| {
        let mut command = Command::new(program);
        // Out of reach of what the terminal sends to our process group.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(&mut command, 0x8); // DETACHED_PROCESS
        command.arg(MARKER).arg(file).arg(user).output()
    };
    match std::env::current_exe().and_then(run) {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) if output.stderr.is_empty() => Err(anyhow!("the refresh ended early ({})", output.status)),
        Ok(output) => Err(anyhow!("{}", String::from_utf8_lossy(&output.stderr).trim())),
        // An upgrade may have removed the program under an open UI.
        Err(_) => refresh(file, user),
    }
}

/// Refreshes a login, if that is what this process was started for.
pub fn serve_refresh(arguments: &[OsString]) -> Option<ExitCode> {
    let [_, marker, file, user] = arguments else { return None };
    if marker != MARKER {
        return None;
    }
    let Err(error) = refresh(file.as_ref(), &user.to_string_lossy()) else { return Some(ExitCode::SUCCESS) };
    writeln!(std::io::stderr(), "{error:#}").ok();
    Some(ExitCode::FAILURE)
}

fn refresh(file: &Path, user: &str) -> anyhow::Result<()> {
    let _turn = save::take_turn(file)?;
    let settings = OidcSettings::read(file, user)?;
    if settings.is_fresh() {
        return Ok(());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let endpoint = runtime.block_on(issuer::token_endpoint(&settings))?;
    save::check_lock(file)?;
    // kubectl does not wait for its turn, and may have refreshed meanwhile.
    let settings = OidcSettings::read(file, user)?;
    if settings.is_fresh() {
        return Ok(());
    }
    let tokens = match runtime.block_on(issuer::redeem(&settings, &endpoint)) {
        Ok(tokens) => tokens,
        Err(error) => {
            // Or it has only just done so, and is about to save.
            std::thread::sleep(Duration::from_millis(500));
            return if OidcSettings::read(file, user).is_ok_and(|now| now.is_fresh()) { Ok(()) } else { Err(error) };
        }
    };
    let changes = [("refresh-token", tokens.refresh_token.as_str()), ("id-token", tokens.id_token.as_str())];
    let changes: Vec<_> = changes.into_iter().filter(|(_, token)| !token.is_empty()).collect();
    save::store(file, user, &changes).context("the new tokens could not be saved")?;
    ensure!(!tokens.id_token.is_empty(), "the issuer gave no id-token: log in again, with the scope openid");
    Ok(())
}
