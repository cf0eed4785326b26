//! The objects that an object names: those that it needs, and those that it lists as its own.

use std::collections::HashSet;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::Value;

use super::{Link, declared};
use crate::analysis::store::View;
use crate::model::fields::{FieldPath, Keying, Segment};
use crate::model::object::{Detail, GroupKind, Object, ObjectKey, items, text};

/// One object's use of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub by: ObjectKey,
    pub field: FieldPath,
    /// The user works without it: `optional: true`, an image pull Secret, or a volume that nothing mounts.
    pub optional: bool,
    /// Read from a custom resource by its field's name alone. It may name something yet to be made.
    pub guessed: bool,
}

#[derive(Clone)]
pub(super) struct Reference {
    pub key: ObjectKey,
    pub link: Link,
    pub need: Option<Need>,
}

/// In a Pod's spec: a field, its own field that has the name, and the kind that is named.
const NAMERS: &[(&str, &str, &str)] = &[
    ("configMap", "name", "ConfigMap"),
    ("configMapRef", "name", "ConfigMap"),
    ("configMapKeyRef", "name", "ConfigMap"),
    ("secret", "secretName", "Secret"),
    ("secret", "name", "Secret"),
    ("secretRef", "name", "Secret"),
    ("secretKeyRef", "name", "Secret"),
    ("imagePullSecrets", "name", "Secret"),
    ("persistentVolumeClaim", "claimName", "PersistentVolumeClaim"),
];

/// Where a built-in kind has a Pod's spec.
pub fn pod_spec_path(kind: &GroupKind) -> Option<FieldPath> {
    match (&*kind.group, &*kind.kind) {
        ("", "Pod") => Some(FieldPath::of(["spec"])),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
            Some(FieldPath::of(["spec", "template", "spec"]))
        }
        ("batch", "CronJob") => Some(FieldPath::of(["spec", "jobTemplate", "spec", "template", "spec"])),
        _ => None,
    }
}

pub(super) fn of(view: &View, object: &Object) -> Vec<Reference> {
    let json = declared::custom_json(object);
    let children = json.iter().flat_map(|json| declared::children(view, object, json));
    let listed = children.map(|(project, key)| Reference { key, link: Link::Listed(project), need: None });
    needed(view, object, json.as_deref()).into_iter().chain(listed).collect()
}

fn needed(view: &View, object: &Object, custom_json: Option<&[u8]>) -> Vec<Reference> {
    static REF: LazyLock<Finder> = LazyLock::new(|| Finder::new("Ref\""));
    let kind = object.kind();
    // A template's copies need what the template needs, or once needed it. Only claims are their own.
    let is_copy = object.controller().is_some_and(|owner| pod_spec_path(&owner.group_kind()).is_some());
    let refers = match (kind.is_built_in(), &*kind.kind) {
        (false, _) => custom_json.is_some_and(|json| REF.find(json).is_some()),
        (true, "RoleBinding" | "ClusterRoleBinding") => true,
        (true, "Pod") if is_copy => object.controller().is_some_and(|owner| &*owner.kind == "StatefulSet"),
        (true, _) => !is_copy && pod_spec_path(kind).is_some(),
    };
    if !refers || object.detail != Detail::Full {
        return Vec::new();
    }
    let found = view.memo((&object.key, object.content_stamp()), || {
        let mut reader = ReferenceReader { object, found: Vec::new() };
        reader.read(&object.value());
        reader.found.retain(|found| !is_copy || found.key.kind.is("", "PersistentVolumeClaim"));
        reader.found
    });
    let placed = found.iter().cloned().map(|mut found| {
        let namespaced = view.catalog().get(&found.key.kind).is_none_or(|resource| resource.namespaced);
        found.key.namespace = found.key.namespace.filter(|_| namespaced);
        (namespaced == found.key.namespace.is_some()).then_some(found)
    });
    placed.flatten().collect()
}

fn is_nested(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

fn by_name(index: usize, item: &Value) -> Segment {
    Keying::Keys(vec!["name".to_owned()]).segment(index, item)
}

struct ReferenceReader<'a> {
    object: &'a Object,
    found: Vec<Reference>,
}

impl ReferenceReader<'_> {
    fn read(&mut self, value: &Value) {
        if let Some(mut path) = pod_spec_path(self.object.kind()) {
            let Some(spec) = path.get(value) else { return };
            let names = ["serviceAccountName", "serviceAccount"].map(|field| text(&spec[field]));
            let account = names.into_iter().find(|name| !name.is_empty()).unwrap_or("default");
            self.need(GroupKind::core("ServiceAccount"), account, &Value::Null, path.field("serviceAccountName"));
            self.walk(spec, &mut path);
            self.excuse_volumes(spec, &path, items(&value["spec"]["volumeClaimTemplates"]));
        } else if self.object.kind().is_built_in() {
            let role = &value["roleRef"];
            self.need(
                GroupKind::rbac(text(&role["kind"])),
                text(&role["name"]),
                &Value::Null,
                FieldPath::of(["roleRef"]),
            );
        } else {
            self.walk(&value["spec"], &mut FieldPath::of(["spec"]));
        }
    }

    fn walk(&mut self, value: &Value, path: &mut FieldPath) {
        let field = path.segments().iter().rev().find_map(Segment::as_field).unwrap_or_default();
        let is_custom = !self.object.kind().is_built_in();
        let field = if is_custom && field.ends_with("SecretRef") { "secretRef" } else { field };
        let namers = NAMERS.iter().filter(|(parent, ..)| *parent == field && (!is_custom || field.ends_with("Ref")));
        let namers: Vec<_> = namers.copied().collect();
        let field_is_namer = !namers.is_empty();
        for (_, name, kind) in namers {
            self.need(GroupKind::core(kind), text(&value[name]), value, path.clone());
        }
        let fields = value.as_object().into_iter().flatten().filter(|(_, value)| is_nested(value));
        let fields = fields.map(|(name, value)| (Segment::field(name), value));
        // Most of a Pod's spec is variables that name nothing.
        let may_name =
            |item: &Value| field_is_namer || item.as_object().is_none_or(|item| item.values().any(is_nested));
        let listed = items(value)
            .iter()
            .enumerate()
            .filter(|(_, item)| may_name(item))
            .map(|(index, item)| (by_name(index, item), item));
        for (segment, child) in fields.chain(listed) {
            path.push(segment);
            self.walk(child, path);
            path.pop();
        }
    }

    /// A StatefulSet replaces a volume that has the name of one of its claim templates, and the kubelet
    /// sets up no volume that nothing mounts. The scheduler waits for a claim all the same.
    fn excuse_volumes(&mut self, spec: &Value, path: &FieldPath, claim_templates: &[Value]) {
        let containers = ["containers", "initContainers"].into_iter().flat_map(|list| items(&spec[list]));
        let mounts = containers.flat_map(|container| items(&container["volumeMounts"]));
        let mounted: HashSet<_> = mounts.map(|mount| by_name(0, mount)).collect();
        let replaced: HashSet<_> = claim_templates.iter().map(|claim| by_name(0, &claim["metadata"])).collect();
        let volumes = path.field("volumes");
        self.found.retain_mut(|Reference { key, need, .. }| {
            let Some(need) = need else { return true };
            let Some([volume, ..]) = need.field.segments().strip_prefix(volumes.segments()) else { return true };
            need.optional |= !mounted.contains(volume) && !key.kind.is("", "PersistentVolumeClaim");
            !replaced.contains(volume)
        });
    }

    fn need(&mut self, kind: GroupKind, name: &str, at: &Value, field: FieldPath) {
        if name.is_empty() {
            return;
        }
        let key = ObjectKey::new(kind, at["namespace"].as_str().or(self.object.namespace()), name);
        let optional = at["optional"] == true || field.segments().contains(&Segment::field("imagePullSecrets"));
        let need = Need { by: self.object.key.clone(), field, optional, guessed: !self.object.kind().is_built_in() };
        self.found.push(Reference { key, link: Link::Needed, need: Some(need) });
    }
}
