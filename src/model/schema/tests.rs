use proptest::prelude::*;
use serde_json::{Value, json};

use super::compare::compare_schemas;
use super::*;
use crate::model::fields::FieldPath;
use crate::model::yaml;

fn value(text: &str) -> Value {
    yaml::value(text).unwrap()
}

/// A resource's schema whose only field, `a`, has this schema.
fn schema(field: &str) -> Schema {
    Schema::of_resource(&json!({"type": "object", "properties": {"a": value(field)}}), false)
}

fn path(text: &str) -> FieldPath {
    text.parse().unwrap()
}

fn crd(spec: &str) -> Crd {
    let mut object = value("{apiVersion: apiextensions.k8s.io/v1, status: {storedVersions: [v1]}}");
    object["spec"] = value("{group: example.com, names: {kind: Pool, plural: pools}}");
    json_patch::merge(&mut object["spec"], &value(spec));
    Crd::from_value(&object).unwrap()
}

const PORTS: &str = "{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [protocol, port],
    items: {type: object, properties: {port: {type: integer}, protocol: {type: string, default: TCP}}}}";

#[test]
fn lookup_tells_described_kept_and_pruned_fields_apart() {
    let open = schema("{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {b: {type: object}}}");
    assert_eq!(open.at(&path(".a.x[0].y")).unwrap().ty, Type::Any);
    assert_eq!(open.missing(&path(".a.b.c.d")), Some(path(".a.b.c")));
    assert_eq!(open.at(&path(".metadata.finalizers")).unwrap().list_type, ListType::Set);
    assert_eq!(schema(PORTS).at(&path(".a[port=80].port")).unwrap().ty, Type::Integer);
}

#[test]
fn pruned_fields_are_named_by_their_defaulted_keys() {
    let pruned = schema(PORTS).pruned(&value("{kind: X, metadata: {nme: x}, a: [{port: 80, b: 1}], c: {d: 1}}"));
    assert_eq!(pruned, [path(r#".a[port=80,protocol="TCP"].b"#), path(".c"), path(".metadata.nme")]);
}

#[test]
fn violations_say_what_is_wrong() {
    for (field, given, expected) in [
        ("{type: integer}", "'3'", ".a must be of type integer, not string"),
        ("{type: string, enum: [a, b]}", "c", r#".a must be one of "a", "b", not "c""#),
        ("{type: number, maximum: 5, exclusiveMaximum: true}", "5", ".a must be less than 5, not 5"),
        ("{type: string, maxLength: 1}", "éé", ".a must have at most 1 characters, not 2"),
        (r"{type: string, pattern: '^\d$'}", "'٣'", r".a must match ^\d$"),
        ("{type: object, required: [b]}", "{b: 1}", ".a.b is required"),
        (
            PORTS,
            "[{port: 1}, {port: 1, protocol: TCP}]",
            r#".a[port=1,protocol="TCP"] must not repeat an earlier item"#,
        ),
        (
            "{type: number, x-kubernetes-validations: [{rule: self * 0.5 > 1.0, message: low}]}",
            "2",
            ".a breaks a rule: low",
        ),
    ] {
        let verdict = schema(field).check(json!({"a": value(given)}));
        let found: Vec<_> = verdict.violations.iter().map(|it| format!("{} {}", it.path, it.message)).collect();
        assert_eq!(found, [expected]);
    }
}

#[test]
fn what_cannot_be_judged_is_skipped_and_never_failed() {
    let deep = format!("{}false{}", "(".repeat(120), ")".repeat(120));
    let long = format!("1{} < 0", "+1".repeat(1000));
    for rule in ["self == oldSelf", "self.unheardOf()", "self ==", &deep, &long] {
        let field = json!({"type": "string", "x-kubernetes-validations": [{"rule": rule}]});
        let verdict = schema(&field.to_string()).check(json!({"a": "x"}));
        assert_eq!((verdict.violations.len(), verdict.skipped.len()), (0, 1), "{rule}");
    }
}

/// How many violations and how many skipped checks a rule gives.
fn judged(rule: &str, given: Value) -> (usize, usize) {
    let field = json!({"x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-validations": [{"rule": rule}]});
    let verdict = schema(&field.to_string()).check(json!({"a": given}));
    (verdict.violations.len(), verdict.skipped.len())
}

#[test]
fn a_field_that_a_rule_allows_to_be_absent_is_no_violation() {
    for rule in ["self.?b.?c.orValue(1) == 1", "self.?b.c.orValue(1) == 1"] {
        for (given, violations) in [("{}", 0), ("{b: {}}", 0), ("{b: {c: 1}}", 0), ("{b: {c: 2}}", 1)] {
            assert_eq!(judged(rule, value(given)), (violations, 0), "{rule} of {given}");
        }
    }
    assert_eq!(judged("self.exists(x, x.b == 1)", value("[{}, {b: 1}]")), (0, 1));
    assert_eq!(judged("self.b == 1", value("{}")), (1, 0));
}

#[test]
fn a_rule_that_would_run_for_hours_is_skipped() {
    let cubic = "self.all(x, self.all(y, self.all(z, x + y + z >= 0)))";
    assert_eq!(judged(cubic, (0..5).collect()), (0, 0));
    assert_eq!(judged(cubic, (0..5000).collect()), (0, 1));
    assert_eq!(judged("lists.range(9000000000000).size() > 0", json!(1)), (0, 1));
}

#[test]
fn a_rule_that_would_fill_the_memory_is_skipped() {
    let text = json!("a".repeat(1000));
    let growing = [
        format!("self{}", ".replace('a', self)".repeat(4)),
        format!("self{}", format!(".replace('a', '{}')", "a".repeat(100)).repeat(4)),
        format!("self{}", ".split('').join(self)".repeat(3)),
        format!("[self]{}", ".map(a, a + a + a + a + a + a + a + a)".repeat(10)),
        format!("[self]{}", ".map(a, [a, a, a, a, a, a, a, a])".repeat(10)),
        format!("[self]{}", ".map(a, {1: a, 2: a, 3: a, 4: a, 5: a, 6: a})".repeat(10)),
        "[self].map(ip, ip.replace('a', ip).replace('a', ip).replace('a', ip))".to_owned(),
        "'%.999999999f'.format([1.0])".to_owned(),
    ];
    for value in growing {
        // `||` passes over an error, and must not make an answer of it.
        assert_eq!(judged(&format!("!({value}.size() < 0 || true)"), text.clone()), (0, 1), "{value}");
    }
    assert_eq!(judged("self.replace('a', 'bc').split('c').join('-').size() < 2000", text), (1, 0));
    assert_eq!(judged("self.matches('^([ab]*a[ab]{900}){100}$')", json!("ab".repeat(1 << 19))), (0, 1));
    assert_eq!(judged("self.find('(a*a{900}){50}b') == ''", json!("a".repeat(60_000))), (0, 1));
}

#[test]
fn a_rule_that_the_library_reads_otherwise_than_the_server_is_skipped() {
    for (rule, given) in [
        ("quantity(self).isInteger()", "1.5Gi"),
        ("self.split('').size() == 2", "ab"),
        ("url(self) == url('http://a/')", "HTTP://a/"),
        ("url(self).getEscapedPath() == '/a/b%20c'", "/a%2fb c"),
    ] {
        assert_eq!(judged(rule, json!(given)), (0, 1), "{rule}");
    }
    for rule in ["self in [[1, 2]]", "[self] == [[1, 2]]", "(true ? self : []) == [1, 2]"] {
        let set = json!({"type": "array", "items": {"type": "integer"}, "x-kubernetes-list-type": "set",
            "x-kubernetes-validations": [{"rule": rule}]});
        let verdict = schema(&set.to_string()).check(json!({"a": [2, 1]}));
        assert_eq!((verdict.violations.len(), verdict.skipped.len()), (0, 1), "{rule}");
    }
}

#[test]
fn a_quantity_that_would_overflow_is_skipped() {
    let rule = "quantity(self).add(quantity('8Ei')).isLessThan(quantity('1m'))";
    let amounts = ["1Gi", "0.000001n", "1e40", "1e-40"];
    assert_eq!(amounts.map(|amount| judged(rule, json!(amount))), [(1, 0), (1, 0), (0, 1), (0, 1)]);
}

#[test]
fn the_deepest_rule_that_is_accepted_fits_on_a_small_stack() {
    let rule = format!("self{} < 0", "+1".repeat(30));
    let field = json!({"type": "integer", "x-kubernetes-validations": [{"rule": rule}]});
    assert_eq!(schema(&field.to_string()).check(json!({"a": 1})).violations.len(), 1);
    assert_eq!(judged(&format!("self{} == ''", ".substring(0)".repeat(15)), json!("a")), (1, 0));
}

#[test]
fn a_rule_on_changes_is_found_at_its_field_or_by_its_field_path() {
    let rules = schema(
        "{x-kubernetes-validations: [{rule: self.b == oldSelf.b, fieldPath: .b}], properties: {b: {},
          c: {x-kubernetes-validations: [{rule: self == oldSelf}]}, d: {x-kubernetes-validations: [{rule: self > 0}]}}}",
    );
    assert_eq!([".a.b", ".a.c", ".a.d"].map(|at| rules.judges_changes(&path(at))), [true, true, false]);
}

#[test]
fn patterns_are_read_as_go_reads_them() {
    for (source, text) in
        [(r"^[[a]+$", "[a"), (r"^[a&&b]$", "&"), (r"^{x}$", "{x}"), (r"^[\w-.]+$", "a-."), (r"^\<[]x]\p{L}$", "<]é")]
    {
        assert_eq!(pattern::SchemaPattern::new(source.into()).matches(text), Some(true), "{source}");
    }
}

#[test]
fn openapi_references_are_followed_and_cycles_end() {
    let document = value(
        "components: {schemas: {
          Pod: {type: object, x-kubernetes-group-version-kind: [{group: '', version: v1, kind: Pod}],
                properties: {spec: {default: {}, allOf: [{$ref: '#/components/schemas/Spec'}]}}},
          Spec: {type: object, properties: {next: {$ref: '#/components/schemas/Spec'},
                 cpu: {$ref: '#/components/schemas/api.resource.Quantity'},
                 env: {type: array, x-kubernetes-patch-strategy: merge, x-kubernetes-patch-merge-key: name}}},
          api.resource.Quantity: {oneOf: [{type: string}, {type: number}]}}}",
    );
    let pod = Schema::from_openapi(&document, "", "v1", "Pod").unwrap();
    assert_eq!(pod.at(&path(".spec.env")).unwrap().list_type, ListType::Map(vec!["name".into()]));
    assert!(pod.at(&path(".spec.cpu")).unwrap().quantity);
    assert_eq!(pod.at(&path(".spec.next.next.x")).unwrap().ty, Type::Any);
    assert_eq!(Schema::from_openapi(&document, "", "v1", "Node"), None);
}

#[test]
fn a_v1beta1_file_shares_its_schema_and_prunes_nothing() {
    let crd = Crd::from_value(&value(
        "{apiVersion: apiextensions.k8s.io/v1beta1, spec: {group: g, names: {kind: K, plural: ks}, version: v1,
          subresources: {status: {}}, additionalPrinterColumns: [{name: A, JSONPath: .a}],
          validation: {openAPIV3Schema: {properties: {a: {type: string}}}}}}",
    ))
    .unwrap();
    let version = crd.storage_version().unwrap();
    assert!(version.served && version.status_subresource && version.columns[0].json_path == ".a");
    let verdict = crd.schema("v1").unwrap().check(json!({"a": 1, "b": 2}));
    assert_eq!((verdict.violations.len(), verdict.pruned.len()), (1, 0));
}

fn classes(changes: &[SchemaChange]) -> Vec<(Compatibility, Aspect)> {
    changes.iter().map(|change| (change.effect, change.aspect)).collect()
}

#[test]
fn schema_changes_are_classified_in_both_directions() {
    use Aspect::*;
    use Compatibility::{Breaking, Safe};
    for (old, new, aspect, forwards, backwards) in [
        ("type: string", "type: object", Type, Breaking, Breaking),
        ("type: number", "type: integer", Type, Breaking, Safe),
        ("properties: {b: {}}", "{properties: {b: {}}, required: [b]}", Required, Breaking, Safe),
        ("properties: {b: {default: 1}}", "{properties: {b: {default: 1}}, required: [b]}", Required, Safe, Safe),
        ("enum: [a, b]", "enum: [a]", Enum, Breaking, Safe),
        ("{}", "enum: [a]", Enum, Breaking, Safe),
        ("{}", "default: 1", Default, Breaking, Breaking),
        ("default: 2", "default: 1", Default, Breaking, Breaking),
        ("{}", "minLength: 1", Bound, Breaking, Safe),
        ("maxItems: 2", "maxItems: 1", Bound, Breaking, Safe),
        ("minimum: 1", "{minimum: 1, exclusiveMinimum: true}", Bound, Breaking, Safe),
        ("multipleOf: 2", "multipleOf: 4", Bound, Breaking, Safe),
        ("{}", "pattern: a", Pattern, Breaking, Safe),
        ("pattern: b", "pattern: a", Pattern, Breaking, Breaking),
        ("{}", "format: date-time", Format, Breaking, Safe),
        ("format: int64", "format: int32", Format, Breaking, Safe),
        ("nullable: true", "{}", Nullable, Breaking, Safe),
        ("{}", "x-kubernetes-validations: [{rule: self > 1}]", Rule, Breaking, Safe),
        ("{}", "oneOf: [{required: [b]}]", Logic, Breaking, Safe),
        ("x-kubernetes-list-type: atomic", "x-kubernetes-list-type: set", ListType, Breaking, Breaking),
        ("{}", "x-kubernetes-map-type: atomic", MapType, Breaking, Breaking),
        ("x-kubernetes-preserve-unknown-fields: true", "{}", Pruning, Breaking, Safe),
        ("description: a", "description: b", Description, Safe, Safe),
    ] {
        let (before, after) = (schema(old), schema(new));
        assert_eq!(classes(&compare_schemas(&before, &after)), [(forwards, aspect)], "{old} to {new}");
        assert_eq!(classes(&compare_schemas(&after, &before)), [(backwards, aspect)], "{new} to {old}");
        assert_eq!(compare_schemas(&after, &after), []);
    }
}

#[test]
fn a_change_names_its_place() {
    let changes = compare_schemas(&schema("items: {properties: {b: {}}}"), &schema("items: {properties: {c: {}}}"));
    let spelled: Vec<_> = changes.iter().map(SchemaChange::to_string).collect();
    assert_eq!(spelled, [".a[].b is removed", ".a[].c is added"]);
}

#[test]
fn crd_changes_are_classified() {
    use Aspect::*;
    use Compatibility::{Breaking, Safe};
    let old = crd("versions: [{name: v1, served: true, storage: true}]");
    for (new, expected) in [
        ("{scope: Cluster, versions: [{name: v1, served: true, storage: true}]}", vec![(Breaking, Scope)]),
        ("versions: [{name: v1, served: false, storage: true}]", vec![(Breaking, Version)]),
        (
            "versions: [{name: v1, served: true, storage: true, subresources: {status: {}}}]",
            vec![(Breaking, Subresource)],
        ),
        (
            "versions: [{name: v1, served: true}, {name: v2, storage: true}]",
            vec![(Safe, Storage), (Safe, VersionAdded)],
        ),
        ("versions: [{name: v2, storage: true}]", vec![(Breaking, Version), (Safe, Storage), (Safe, VersionAdded)]),
    ] {
        assert_eq!(classes(&compare_crds(&old, &crd(new))), expected, "{new}");
    }
}

/// Keywords that can stand together, each with the values that it can take.
const KEYWORDS: &str = "{type: [string, integer, number, object], nullable: [true], enum: [[1, a], [1, 2, a, ab]],
    minimum: [1, 2], maximum: [1, 2], exclusiveMaximum: [true], multipleOf: [2, 4], maxLength: [1, 2], pattern: [b],
    required: [[b]], x-kubernetes-preserve-unknown-fields: [true], additionalProperties: [{type: integer}],
    properties: [{b: {type: integer}}, {b: {type: number}, c: {type: string}}, {b: {type: integer, default: 1}}]}";
const VALUES: &str = "[1, 2, 4, 1.5, a, ab, abc, {}, {b: 1}, {b: 1.5}, {b: 1, c: a}, {c: 1}, {d: {e: 1}}]";

/// A schema, and the same with one keyword set otherwise.
fn neighbours() -> impl Strategy<Value = [Schema; 2]> {
    let keywords: Vec<_> = value(KEYWORDS).as_object().unwrap().clone().into_iter().collect();
    let count = keywords.len();
    (prop::collection::vec(0..8usize, count), 0..count, 0..4usize).prop_map(move |(picks, changed, pick)| {
        let mut other = picks.clone();
        other[changed] = pick;
        [picks, other].map(|picks| {
            let chosen =
                keywords.iter().zip(picks).filter_map(|((name, options), at)| Some((name, options.get(at)?.clone())));
            schema(&chosen.collect::<Value>().to_string())
        })
    })
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn a_safe_change_keeps_what_was_stored_valid_and_whole([old, new] in neighbours()) {
        let is_safe = compare_schemas(&old, &new).iter().all(|change| change.effect == Compatibility::Safe);
        for given in value(VALUES).as_array().unwrap() {
            let mut stored = json!({"a": given});
            old.prune_and_default(&mut stored);
            prop_assert_eq!(old.pruned(&stored), []);
            if is_safe && old.check(stored.clone()).violations.is_empty() {
                prop_assert_eq!(new.check(stored.clone()), Validation::default(), "{}", stored);
            }
        }
    }
}
