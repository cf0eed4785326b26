//! kubectl's global flags, as typed.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};

use super::Chosen;
use super::address::Address;
use super::kubeconfig::Kubeconfig;

const HEADING: &str = "Connection";

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = HEADING, mut_args(last_one_wins))]
pub struct Flags {
    /// The kubeconfig file to use, in place of $KUBECONFIG and ~/.kube/config
    #[arg(long, global = true, value_name = "FILE", value_hint = clap::ValueHint::FilePath, value_parser = any_path())]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub(super) cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub(super) user: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER", hide_short_help = true)]
    pub(super) as_user: Option<String>,
    /// A group to impersonate; can be repeated
    #[arg(long, global = true, value_name = "GROUP", hide_short_help = true)]
    pub(super) as_group: Vec<String>,
    /// The uid to impersonate
    #[arg(long, global = true, value_name = "UID", hide_short_help = true)]
    pub(super) as_uid: Option<String>,
    /// An extra attribute of the user to impersonate; can be repeated
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = pair, hide_short_help = true)]
    pub(super) as_user_extra: Vec<(String, String)>,
    /// The address of the API server
    #[arg(long, short, global = true, value_name = "URL", hide_short_help = true)]
    pub(super) server: Option<String>,
    /// A bearer token
    #[arg(long, global = true, hide_short_help = true)]
    pub(super) token: Option<String>,
    /// The name for basic authentication
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub(super) username: Option<String>,
    /// The password for basic authentication
    #[arg(long, global = true, hide_short_help = true)]
    pub(super) password: Option<String>,
    /// The certificate of the authority that signed the server's
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub(super) certificate_authority: Option<String>,
    /// A client certificate
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub(super) client_certificate: Option<String>,
    /// The client certificate's key
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub(super) client_key: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) insecure_skip_tls_verify: Option<bool>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub(super) tls_server_name: Option<String>,
    /// How long a request may stay silent; 0 for no limit [default: 10s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = Flags::duration, hide_short_help = true)]
    pub request_timeout: Option<Duration>,
    /// Do not ask for compressed answers
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) disable_compression: Option<bool>,
    /// Refuse a write whose dry run draws a warning from the server
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    warnings_as_errors: Option<bool>,
    /// kubectl's preferences, which say what login plugins may run
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub(super) kuberc: Option<String>,
    /// From 6 up, print each request on standard error
    #[arg(long = "v", short = 'v', global = true, value_name = "LEVEL", hide_short_help = true)]
    verbosity: Option<u32>,
    /// kubectl's flags for a cache, a log and a profiler that we do not have.
    #[arg(long = "cache-dir", aliases = ["log-flush-frequency", "profile", "profile-output", "vmodule"])]
    #[arg(global = true, hide = true)]
    unused: Option<String>,
    /// We have no Kubernetes version to match.
    #[arg(long, global = true, hide = true, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    match_server_version: Option<bool>,
    /// Whether an address without a scheme has turned out to speak TLS.
    #[arg(skip)]
    pub(super) assumes_tls: bool,
}

/// An alias of kubectl often holds a flag that is then typed again.
fn last_one_wins(arg: clap::Arg) -> clap::Arg {
    if arg.get_help_heading() != Some(HEADING) || matches!(arg.get_action(), clap::ArgAction::Append) {
        return arg;
    }
    let itself = arg.get_id().clone();
    arg.overrides_with(itself)
}

/// clap's own parser refuses an empty path.
fn any_path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// To kubectl, a flag with an empty value is not given.
pub(super) fn given(flag: &Option<String>) -> Option<&str> {
    flag.as_deref().filter(|value| !value.is_empty())
}

impl Flags {
    /// Reads `6s`, `1m30s`, or a bare number of seconds.
    pub fn duration(text: &str) -> Result<Duration, String> {
        let spelled = text.parse::<jiff::SignedDuration>().ok().and_then(|span| span.try_into().ok());
        let duration = text.parse::<u32>().map(|seconds| Duration::from_secs(seconds.into())).ok().or(spelled);
        duration
            .filter(|span| span.as_secs() <= u32::MAX.into())
            .ok_or_else(|| "expected a duration such as 6s or 10m".to_owned())
    }

    /// For another context. Overrides belong to the cluster that they were typed for.
    pub fn switched_to(&self, context: &str) -> Self {
        Self {
            kubeconfig: self.kubeconfig.clone(),
            context: Some(context.to_owned()),
            as_user: self.as_user.clone(),
            as_group: self.as_group.clone(),
            as_uid: self.as_uid.clone(),
            as_user_extra: self.as_user_extra.clone(),
            request_timeout: self.request_timeout,
            disable_compression: self.disable_compression,
            warnings_as_errors: self.warnings_as_errors,
            kuberc: self.kuberc.clone(),
            ..Self::default()
        }
    }

    pub fn contexts(&self) -> anyhow::Result<Vec<String>> {
        Ok(Kubeconfig::load(self.kubeconfig.as_deref())?.contexts())
    }

    pub fn has_login_plugin(&self) -> bool {
        Chosen::by(self).is_ok_and(|chosen| chosen.user.plugin().is_some())
    }

    /// kubectl logs its requests from this level up.
    pub fn wants_requests_shown(&self) -> bool {
        self.verbosity >= Some(6)
    }

    pub(in crate::io::cluster) fn refuses_warnings(&self) -> bool {
        self.warnings_as_errors == Some(true)
    }

    pub(in crate::io::cluster) fn for_kubectl(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let server = given(&self.server).and_then(|server| Address::parse(server, self.assumes_tls).ok());
        let named = [
            ("kubeconfig", &kubeconfig),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("user", &self.user),
            ("server", &server.map(|server| server.to_string())),
            ("certificate-authority", &self.certificate_authority),
            ("tls-server-name", &self.tls_server_name),
            ("insecure-skip-tls-verify", &self.insecure_skip_tls_verify.map(|skip| skip.to_string())),
            ("as", &self.as_user),
            ("as-uid", &self.as_uid),
        ];
        let named = named.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", given(value)?)));
        let groups = self.as_group.iter().map(|group| format!("--as-group={group}"));
        let extras = self.as_user_extra.iter().map(|(key, value)| format!("--as-user-extra={key}={value}"));
        named.chain(groups).chain(extras).collect()
    }

    /// The same choice for good, whatever another terminal later makes the current context.
    pub(in crate::io::cluster) fn pinned(&self, chosen: &Chosen) -> Self {
        Self { context: chosen.context.clone(), ..self.clone() }
    }

    pub(in crate::io::cluster) fn assuming_tls(&self) -> Self {
        Self { assumes_tls: true, ..self.clone() }
    }
}
