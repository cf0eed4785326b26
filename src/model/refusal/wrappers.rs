//! What the tools that pass a refusal on add to it: the object, and the request's manager.

use super::Named;
use crate::model::text::{Match, Pattern};

/// How far before a message its wrapper is looked for.
const REACH: usize = 1024;

/// Each has a literal that spares compiling and running its pattern.
static WRAPPERS: [(&str, Pattern); 9] = [
    // The request's URL, from fabric8, aiohttp and others.
    (
        "/api",
        Pattern::new(
            r"/(?:api|apis/(?<group>[a-z0-9.-]+))/(?<version>v\d\w*)/(?:namespaces/(?<namespace>[a-z0-9-]+)/)?(?<resource>[a-z0-9]+)(?:/(?<name>[\w.:-]*\w))?(?:/\w+)?(?:\?\S*?fieldManager=(?<manager>[\w.-]*\w))?",
        ),
    ),
    // Helm 3.
    ("with kind", Pattern::new(r#""(?<name>[^"\s]+)" with kind (?<kind>\w+)"#)),
    // Helm 4.
    (
        "Kind=",
        Pattern::new(
            r"object (?<namespace>[a-z0-9-]*)/(?<name>\S+) (?<group>[a-z0-9.-]*)/(?<version>\w+), Kind=(?<kind>\w+)",
        ),
    ),
    // OpenShift's operators, and whoever else prints a GroupVersionKind.
    (
        "Kind=",
        Pattern::new(
            r"(?<group>[a-z0-9.-]*)/(?<version>v\d\w*), Kind=(?<kind>\w+)(?:\)? (?<namespace>[a-z0-9-]*)/(?<name>[\w.-]*\w))?",
        ),
    ),
    // kubectl apply, and Helm's mapping errors.
    ("amespace: \"", Pattern::new(r#"[Nn]ame: "(?<name>[^"\s]+)",? [Nn]amespace: "(?<namespace>[^"\s]*)""#)),
    // Flux.
    (
        " failed",
        Pattern::new(
            r"\b(?<kind>[A-Z]\w+)/(?:(?<namespace>[a-z0-9-]+)/)?(?<name>[\w.:-]+) (?:dry-run|apply|patch) failed",
        ),
    ),
    // Operators' own words.
    (
        "/",
        Pattern::new(
            r#"\b(?<kind>[A-Z][a-z]\w+) ["'(]?(?<namespace>[a-z0-9-]+)/(?<name>[a-z0-9.-]*[a-z0-9])["')]?(?: failed)?: $"#,
        ),
    ),
    // client-go's reflector.
    ("list *", Pattern::new(r"list \*(?<version>v\d\w*)\.(?<kind>[A-Z]\w+)")),
    ("watch *", Pattern::new(r"watch \*(?<version>v\d\w*)\.(?<kind>[A-Z]\w+)")),
];

/// What Helm 3 and 4 put before the server's answer to a write.
static HELM_WRITE: Pattern = Pattern::new(
    r#"(?:cannot patch "\S+" with kind \w+|failed for object \S+ \S*, Kind=\w+|failed to (?:create resource|replace object)): "#,
);

/// The object and the server's answer, if one of Helm's errors is about a write.
pub(super) fn helm_write(error: &str) -> Option<(Named, &str)> {
    let wrapper = HELM_WRITE.all(error).last()?;
    let mut object = Named::default();
    complete(&mut object, error.get(..wrapper.span().end)?);
    Some((object, wrapper.after()))
}

/// Reads the groups `kind`, `resource`, `group`, `version`, `namespace` and `name`.
///
/// The server's `type` is a kind or a resource, with its group: `Deployment.apps`, `deployments.apps`.
pub(super) fn named(found: &Match<'_>) -> Named {
    let mut named = Named {
        kind: found.owned("kind"),
        resource: found.owned("resource"),
        group: found.get("group").map(str::to_owned),
        version: found.owned("version"),
        namespace: found.owned("namespace"),
        name: found.owned("name"),
    };
    if let Some(qualified) = found.owned("type") {
        let (name, group) =
            qualified.split_once('.').map_or((qualified.as_str(), None), |(name, group)| (name, Some(group)));
        let is_kind = name.starts_with(|first: char| first.is_ascii_uppercase());
        *(if is_kind { &mut named.kind } else { &mut named.resource }) = Some(name.to_owned());
        named.group = group.map(str::to_owned);
    }
    named
}

/// Completes an object from the text before its message, and returns the request's manager.
pub(super) fn complete(object: &mut Named, before: &str) -> Option<String> {
    let near = before.get(before.ceil_char_boundary(before.len().saturating_sub(REACH))..).unwrap_or_default();
    let mut manager = None;
    for (_, pattern) in WRAPPERS.iter().filter(|(literal, _)| near.contains(literal)) {
        if let Some(found) = pattern.all(near).filter(|found| object.agrees_with(&named(found))).last() {
            object.complete(named(&found));
            manager = manager.or(found.owned("manager"));
        }
    }
    manager
}
