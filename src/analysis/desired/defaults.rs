//! What the server fills in, leaves out and respells. OpenAPI says little of this for built-in kinds.

use serde_json::{Map, Value};

use crate::model::fields::{FieldPath, Segment};
use crate::model::object::GroupKind;
use crate::model::object::quantity::Quantity;
use crate::model::schema::Schema;

/// A field's name, after its parent's where the name alone is too common, and the values that it gets when it is left out.
#[rustfmt::skip]
const FIXED: &[(&str, &[&str])] = &[
    ("allocateLoadBalancerNodePorts", &["true"]), ("apiGroup", &["rbac.authorization.k8s.io"]), ("apiVersion", &["v1"]),
    ("backoffLimit", &["6", "2147483647"]), ("completionMode", &["NonIndexed"]), ("completions", &["1"]), ("concurrencyPolicy", &["Allow"]),
    ("defaultMode", &["420"]), ("divisor", &["0"]), ("dnsPolicy", &["ClusterFirst"]), ("enableServiceLinks", &["true"]),
    ("expirationSeconds", &["3600"]), ("externalTrafficPolicy", &["Cluster"]), ("failedJobsHistoryLimit", &["1"]),
    ("failurePolicy", &["Fail"]), ("failureThreshold", &["3"]), ("internalTrafficPolicy", &["Cluster"]),
    ("ipFamilyPolicy", &["SingleStack"]), ("kind", &["PersistentVolumeClaim"]), ("manualSelector", &["false"]),
    ("matchPolicy", &["Equivalent"]), ("maxSurge", &["25%", "0"]), ("rollingUpdate.maxUnavailable", &["25%", "1"]), ("minReplicas", &["1"]),
    ("parallelism", &["1"]), ("partition", &["0"]), ("httpGet.path", &["/"]), ("periodSeconds", &["10"]), ("phase", &["Pending"]),
    ("podManagementPolicy", &["OrderedReady"]), ("podReplacementPolicy", &["TerminatingOrFailed", "Failed"]), ("service.port", &["443"]),
    ("preemptionPolicy", &["PreemptLowerPriority"]), ("priority", &["0"]), ("progressDeadlineSeconds", &["600"]),
    ("protocol", &["TCP"]), ("reclaimPolicy", &["Delete"]), ("reinvocationPolicy", &["Never"]), ("replicas", &["1"]),
    ("restartPolicy", &["Always"]), ("revisionHistoryLimit", &["10"]), ("schedulerName", &["default-scheduler"]),
    ("scheme", &["HTTP"]), ("scope", &["*"]), ("sessionAffinity", &["None"]), ("strategy", &["None"]),
    ("successThreshold", &["1"]), ("successfulJobsHistoryLimit", &["3"]), ("suspend", &["false"]),
    ("terminationGracePeriodSeconds", &["30"]), ("terminationMessagePath", &["/dev/termination-log"]),
    ("terminationMessagePolicy", &["File"]), ("timeoutSeconds", &["1", "10", "10800"]),
    ("type", &["RollingUpdate", "ClusterIP", "Opaque", ""]), ("volumeBindingMode", &["Immediate"]),
    ("spec.metrics", &[r#"[{"resource":{"name":"cpu","target":{"averageUtilization":80,"type":"Utilization"}},"type":"Resource"}]"#]),
    ("volumeMode", &["Filesystem"]), ("whenDeleted", &["Retain"]), ("whenScaled", &["Retain"]),
    ("grpc.service", &[""]), ("persistentVolumeReclaimPolicy", &["Retain"]), ("status", &["True"]),
    // An autoscaler that has any `behavior`.
    ("scaleDown.policies", &[r#"[{"periodSeconds":15,"type":"Percent","value":100}]"#]),
    ("scaleUp.policies", &[r#"[{"periodSeconds":15,"type":"Pods","value":4},{"periodSeconds":15,"type":"Percent","value":100}]"#]),
    ("scaleUp.stabilizationWindowSeconds", &["0"]), ("selectPolicy", &["Max"]),
    // A CSIDriver.
    ("attachRequired", &["true"]), ("fsGroupPolicy", &["ReadWriteOnceWithFSType"]), ("podInfoOnMount", &["false"]),
    ("requiresRepublish", &["false"]), ("seLinuxMount", &["false"]), ("storageCapacity", &["false"]),
    ("volumeLifecycleModes", &[r#"["Persistent"]"#]),
];

/// Fields whose default depends on the rest of the object, or that the cluster assigns.
#[rustfmt::skip]
const DERIVED: &[&str] = &[
    "caBundle", "clusterIP", "clusterIPs", "healthCheckNodePort", "imagePullPolicy", "ipFamilies", "kubernetes.io/metadata.name",
    "listKind", "nodeName", "nodePort", "policyTypes", "serviceAccount", "singular", "targetPort", "volumeName",
];

/// Structs that the server writes even when they are empty.
const ALWAYS_WRITTEN: &[&str] =
    &["metadata", "resources", "rollingUpdate", "securityContext", "strategy", "updateStrategy"];

/// Booleans and numbers that cannot tell zero from unset. For all others, zero is a choice.
#[rustfmt::skip]
const PLAIN: &[&str] = &[
    "deprecated", "exclusiveMaximum", "exclusiveMinimum", "failureThreshold", "globalDefault", "healthCheckNodePort", "hostIPC",
    "hostNetwork", "hostPID", "hostPort", "initialDelaySeconds", "insecureSkipTLSVerify", "minReadySeconds", "nodePort", "nullable",
    "paused", "periodSeconds", "preserveUnknownFields", "priority", "publishNotReadyAddresses", "readOnly", "stdin", "stdinOnce",
    "successThreshold", "targetPort", "timeoutSeconds", "tty", "uniqueItems", "unschedulable", "x-kubernetes-embedded-resource",
    "x-kubernetes-int-or-string",
];

/// Maps whose keys are the user's, and so mean nothing to the tables above.
const STRING_MAPS: &[&str] =
    &["annotations", "binaryData", "data", "labels", "matchLabels", "nodeSelector", "parameters", "selector"];
const QUANTITY_MAPS: &[&str] = &[
    "capacity",
    "default",
    "defaultRequest",
    "hard",
    "limits",
    "max",
    "maxAllowed",
    "maxLimitRequestRatio",
    "min",
    "minAllowed",
    "overhead",
    "requests",
];
const QUANTITIES: &[&str] = &["averageValue", "divisor", "sizeLimit"];

#[derive(Clone, Copy)]
pub struct Defaults<'a> {
    kind: &'a GroupKind,
    built_in: bool,
    /// A custom kind's, if it is known.
    schema: Option<&'a Schema>,
}

/// The last field of a path, and the one before it. An item of a list has neither.
fn names(path: &FieldPath) -> (&str, &str) {
    match path.segments() {
        [.., Segment::Field(parent), Segment::Field(name)] => (parent, name),
        [.., Segment::Field(name)] => ("", name),
        _ => ("", ""),
    }
}

/// In a CRD's schema, the names are another kind's.
fn is_in_schema(path: &FieldPath) -> bool {
    path.segments().iter().any(|segment| segment.as_field() == Some("openAPIV3Schema"))
}

/// A Pod's requests default to its limits, and a LimitRange's defaults to its maximum.
fn follows_limits(path: &FieldPath) -> bool {
    let names: Vec<_> = path.segments().iter().filter_map(Segment::as_field).collect();
    matches!(
        names.as_slice(),
        ["spec", "containers" | "initContainers", "resources", "requests", ..]
            | ["spec", "limits", "default" | "defaultRequest", ..]
    )
}

impl<'a> Defaults<'a> {
    pub fn new(kind: &'a GroupKind, schema: Option<&'a Schema>) -> Self {
        Self { kind, built_in: kind.is_built_in(), schema }
    }

    pub(super) fn is_built_in(self) -> bool {
        self.built_in
    }

    /// Whether the server may have put this value here by itself.
    pub fn is_default(self, path: &FieldPath, value: &Value) -> bool {
        self.fills(path, value, true)
    }

    /// As [`Self::is_default`], for the values that it always has.
    pub(super) fn is_empty_or_fixed(self, path: &FieldPath, value: &Value) -> bool {
        self.fills(path, value, false)
    }

    /// Whether the server made this value from other fields of the manifest.
    pub(super) fn follows_from(self, path: &FieldPath, value: &Value, manifest: &Value) -> bool {
        let at = |of: &[Segment]| of.iter().try_fold(manifest, |value, step| step.get(value));
        let field = |of: &[Segment], name| at(of)?.get(name);
        let empty = Value::Object(Map::new());
        let original = match (path.segments(), names(path)) {
            ([volume @ .., _], (_, "emptyDir")) => {
                let is_source = |(name, source): (&String, &Value)| name != "name" && !source.is_null();
                at(volume).and_then(Value::as_object).filter(|fields| !fields.iter().any(is_source)).map(|_| &empty)
            }
            ([spec @ .., _], (_, "serviceAccountName")) => field(spec, "serviceAccount"),
            ([port @ .., _], (_, "hostPort")) => {
                let on_host =
                    matches!(port, [spec @ .., _, _, _, _] if field(spec, "hostNetwork") == Some(&true.into()));
                field(port, "containerPort").filter(|_| on_host)
            }
            ([_, _, _], ("labels", key)) if manifest["kind"] == "Job" && manifest["metadata"]["labels"].is_null() => {
                manifest["spec"]["template"]["metadata"]["labels"].get(key)
            }
            _ => None,
        };
        self.built_in && original == Some(value)
    }

    fn fills(self, path: &FieldPath, value: &Value, derived: bool) -> bool {
        if !self.built_in {
            let Some(schema) = self.schema.and_then(|schema| schema.at(path)) else { return false };
            return schema.default.clone().is_some_and(|mut default| {
                schema.prune_and_default(&mut default);
                default == *value
            });
        }
        let (parent, name) = names(path);
        match value {
            _ if name.is_empty() || is_in_schema(path) => false,
            _ if derived && (DERIVED.contains(&name) || follows_limits(path)) => true,
            Value::Null => true,
            Value::Object(fields) if fields.is_empty() => {
                ALWAYS_WRITTEN.contains(&name) || (name.ends_with("Selector") && path.is_under(&["webhooks"]))
            }
            Value::Object(fields) => fields.iter().all(|(name, value)| self.fills(&path.field(name), value, derived)),
            _ if (parent, name) == ("parameters", "scope") => *self.kind.kind == *"IngressClass" && value == "Cluster",
            _ if STRING_MAPS.contains(&parent) => false,
            _ => {
                let spelled = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let is_named = |known: &str| known == name || known.split_once('.') == Some((parent, name));
                FIXED.iter().any(|(known, values)| is_named(known) && values.contains(&spelled.as_str()))
            }
        }
    }

    /// Whether the server reads this value as if the field were left out.
    pub(super) fn is_unset(self, path: &FieldPath, value: &Value) -> bool {
        let (parent, name) = names(path);
        let is_field = self.built_in && !name.is_empty();
        match value {
            Value::Null => true,
            _ if !is_field => false,
            _ if is_in_schema(path) && matches!(name, "default" | "example") => false,
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) if name == "properties" => fields.is_empty(),
            // Elsewhere it is a label selector, and an empty one selects everything.
            Value::Object(fields) if name == "selector" => fields.is_empty() && self.kind.is("", "Service"),
            Value::Object(fields) => {
                fields.is_empty() && (STRING_MAPS.contains(&name) || QUANTITY_MAPS.contains(&name))
            }
            _ if STRING_MAPS.contains(&parent) => false,
            Value::String(text) => text.is_empty() && name != "storageClassName",
            Value::Bool(_) | Value::Number(_) => (*value == false || *value == 0) && PLAIN.contains(&name),
        }
    }

    /// Whether two values are spellings of one quantity, in a place for quantities.
    pub(super) fn is_same_quantity(self, path: &FieldPath, a: &Value, b: &Value) -> bool {
        let (parent, name) = names(path);
        let declared = || self.schema.and_then(|schema| schema.at(path)).is_some_and(|schema| schema.quantity);
        let is_place =
            QUANTITY_MAPS.contains(&parent) || QUANTITIES.contains(&name) || (parent, name) == ("target", "value");
        Quantity::of(a).is_some_and(|a| Quantity::of(b) == Some(a)) && (is_place || declared())
    }
}
