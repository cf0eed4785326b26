//! Our offline verdict against the server's, over generated schemas and values.

use kubectl_operand::model::schema::{Crd, ListType, Schema};
use kubectl_operand::model::yaml;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::{Map, Value, json};

use crate::support::*;

/// Schemas without children, each with values on both sides of its limits.
const LEAVES: &str = r#"
- [{type: string}, ["", a]]
- [{type: string, default: x}, [a]]
- [{type: boolean, nullable: true, default: true}, [true, false, "true"]]
- [{type: string, enum: [a, b]}, [a, b, c]]
- [{type: string, enum: [a], nullable: true}, [a, null]]
- [{type: string, minLength: 2, maxLength: 3}, [é, éé, ééé, abcd]]
- [{type: string, pattern: '^[\w-]+\d$'}, [a-1, é1, a٣, a]]
- [{type: string, pattern: 'b{2}'}, [abba, aba]]
- [{type: string, format: date-time}, ["2024-02-29T01:02:03Z", "2023-02-29T01:02:03Z", "2024-01-01t01:02:03.5+01:00", "2024-01-01 01:02:03Z", ""]]
- [{type: string, format: date}, ["2024-02-29", "2024-13-01", "20240101"]]
- [{type: string, format: duration}, [1h30m, 1.5s, 3 days, "0", "5", 5 parsecs, soon]]
- [{type: string, format: byte}, [aGk=, aGk, "a b", ""]]
- [{type: string, format: uuid}, [123e4567-e89b-12d3-a456-426614174000, "123"]]
- [{type: string, format: ipv4}, [10.0.0.1, 010.0.0.1, 10.0.0.256, "::1"]]
- [{type: string, format: ipv6}, ["::1", 10.0.0.1]]
- [{type: string, format: cidr}, [10.0.0.0/8, 10.0.0.0/33, "::/64", 10.0.0.0]]
- [{type: string, format: uri}, ["https://example.com/a", /a, example.com]]
- [{type: string, format: email}, [a@example.com, example.com]]
- [{type: string, format: hostname}, [example.com, a_b.com, -a.com]]
- [{type: string, format: mac}, ["00:11:22:aa:bb:cc", "00:11"]]
- [{type: string, format: unheard-of}, [a]]
- [{type: integer, minimum: 1, maximum: 3, exclusiveMaximum: true}, [0, 1, 2, 3, 1.5]]
- [{type: integer, format: int32}, [1, 2147483647]]
- [{type: integer, multipleOf: 3}, [0, 6, 7]]
- [{type: integer, enum: [1, 2], default: 2}, [1, 3]]
- [{type: number, minimum: 0.5, exclusiveMinimum: true}, [0.5, 0.75, 1, 0]]
- [{x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}], pattern: '^\d+%$'}, [1, 5%, x, 1.5]]
- [{x-kubernetes-preserve-unknown-fields: true}, [1, {a: [{b: null}]}]]
- [{type: object, additionalProperties: true}, [{a: 1}, {a: {b: 1}}]]
- [{type: string, not: {enum: [a]}, anyOf: [{pattern: a}, {minLength: 3}]}, [a, ab, b, bbb]]
- [{type: integer, allOf: [{minimum: 1}, {maximum: 2}]}, [0, 1, 3]]
- - {type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}]}
  - [{}, {a: x}, {a: x, b: x}]
- - {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
  - [{apiVersion: v1, kind: Pod, spec: {a: 1}}, {apiVersion: v1, kind: Pod, metadata: {name: a, b: 1}}, {kind: Pod}]
- [{type: string, maxLength: 9, x-kubernetes-validations: [{rule: "size(self) < 3 || self.matches('^\\\\d+$')"}]}, [éé, abc, "123", "٣٣٣"]]
- [{type: number, x-kubernetes-validations: [{rule: self * 2.0 < 3.0}]}, [1, 1.25, 2]]
- [{type: string, format: duration, maxLength: 9, x-kubernetes-validations: [{rule: self < duration('1h')}]}, [5m, 2h]]
- - type: object
    properties: {min: {type: integer}, max: {type: integer, default: 5}, namespace: {type: string, nullable: true}, a-b: {type: boolean}, c_d: {type: boolean}}
    x-kubernetes-validations:
    - rule: self.min <= self.max || has(self.a__dash__b)
    - rule: "!has(self.__namespace__) || has(self.c_d)"
  - [{min: 1}, {min: 6}, {}, {a-b: true}, {min: 1, namespace: a}, {min: 1, namespace: a, c_d: true}, {min: 1, namespace: null}]
- - {type: array, maxItems: 4, items: {type: integer}, x-kubernetes-validations: [{rule: "self.all(x, x > 0) && self.isSorted()"}]}
  - [[1, 2], [2, 1], [0], []]
"#;
/// Rules in which the CEL library by itself differs from the server, each list with the values that it is tried on.
const RULES: &str = r#"
- - {type: array, maxItems: 4, x-kubernetes-list-type: set, items: {type: integer}}
  - ["self == [1, 2]", "self != [1, 2]", "[1, 2] == self", "size(self + [1]) == 2", "self + [3] == [3, 2, 1]", "size([1] + self) == 3"]
  - [[1, 2], [2, 1], [2], [2, 3], []]
- - type: object
    properties:
      a: {type: array, maxItems: 2, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k], items: {type: object, required: [k], properties: {k: {type: integer}}}}
      b-c: {type: array, maxItems: 2, items: {type: array, maxItems: 2, x-kubernetes-list-type: set, items: {type: integer}}}
  - ["self.b__dash__c.all(x, x == [1, 2])", "self.b__dash__c[0] == [1, 2]", "self.a == self.a.filter(x, x.k == 1) + self.a.filter(x, x.k == 2)"]
  - [{a: [{k: 2}, {k: 1}], b-c: [[2, 1]]}, {a: [{k: 3}], b-c: [[2]]}]
- - {type: string, maxLength: 99}
  - - isURL(self)
    - "!format.uri().validate(self).hasValue()"
    - "isURL(self) && url(self).getHost() in ['a.io:443', 'A.io', '[::1]:80', '']"
    - "isURL(self) && url(self).getHostname() in ['a.io', '::1']"
    - "isURL(self) && url(self).getPort() in ['443', '80']"
    - "isURL(self) && url(self).getScheme() in ['https', '']"
    - "isURL(self) && url(self).getEscapedPath() in ['', '/a%20b', '/a/../b']"
    - "isURL(self) && url(self).getQuery() == {'k': ['a b', 'c']}"
  - ["https://a.io:443", "HTTPS://A.io/", "http://u:p@[::1]:80/a b?k=a+b&k=c#f", "http://localhost/a/../b", /a%20b, /a%2, a.io, "a.io:80", "mailto:a@b",
     "http://a b/", "http://a.io:x/", "http://a.io:99999", "https://", "https://a.io#f", "//a.io/b", "file:/a", " https://a.io", ""]
- - {type: string, maxLength: 99}
  - - isSemver(self)
    - isSemver(self) && semver(self).compareTo(semver('1.2.3+b')) == 0
    - isSemver(self) && semver(self).isGreaterThan(semver('1.2.3'))
    - isSemver(self) && semver(self) == semver('1.2.3')
  - [1.2.3, 1.2.3+a, 1.2.3-rc.1+a, 1.2.4+a.b, 1.2.3+, v1.2.3]
- - {type: string, maxLength: 99}
  - - "!format.uuid().validate(self).hasValue()"
    - "!format.dns1123Subdomain().validate(self).hasValue()"
    - "!format.dns1123SubdomainPrefix().validate(self).hasValue()"
    - "!format.dns1123Label().validate(self).hasValue()"
    - "!format.dns1035LabelPrefix().validate(self).hasValue()"
    - "!format.labelValue().validate(self).hasValue()"
    - "!format.byte().validate(self).hasValue()"
    - "!format.date().validate(self).hasValue()"
    - "!format.datetime().validate(self).hasValue()"
    - "format.named('qualifiedName').value().validate(self).hasValue()"
  - [123e4567e89b12d3a456426614174000, 123E4567-e89b-12d3-a456-426614174000, a.b, a-, a.-, "-", a.io/B_c, a/b/c, aGk=, "2024-02-29", "2024-02-29T01:02:03Z", "",
     aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.b]
- - {type: string, maxLength: 99}
  - - self.find(r'\d+') == '12'
    - self.findAll(r'\w+').size() == 2
    - self.findAll('[0-9]', 2).size() == 2 && self.findAll('[0-9]', -1).size() == 3
    - isQuantity(self) && quantity(self).isLessThan(quantity('1Gi'))
  - ["a12 b3", "٣ 12", "12", 1.5G, 500m, "1e3", ""]
- - {type: string, format: date-time}
  - ["self.getHours() == 23", "self.getHours('+02:00') == 1", "self.getHours('-02:30') == 20", "self.getDate('UTC') == 31", "self.getFullYear() == 2023", "duration('2h').getHours() == self.getMinutes()"]
  - ["2024-01-01T07:02:03+08:00", "2023-12-31T23:02:03Z", "2024-01-01T23:00:00-05:00"]
"#;
const STRAYS: &str = "[null, 7, text, true, {}, []]";
const COMPOSED: usize = 50;
const VALUES_EACH: usize = 8;

struct Shape {
    schema: Value,
    values: Vec<Value>,
}

struct Generator {
    random: TestRng,
    leaves: Vec<Value>,
    strays: Vec<Value>,
}

fn list(text: &str) -> Vec<Value> {
    yaml::value(text).unwrap().as_array().unwrap().clone()
}

fn leaf(pair: &Value) -> Shape {
    Shape { schema: pair[0].clone(), values: pair[1].as_array().unwrap().clone() }
}

fn with_each_rule(row: &Value) -> Vec<Shape> {
    let shape = |rule| {
        let mut schema = row[0].clone();
        schema["x-kubernetes-validations"] = json!([{"rule": rule}]);
        leaf(&json!([schema, row[2]]))
    };
    row[1].as_array().unwrap().iter().map(shape).collect()
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.random.next_u32() as usize % limit
    }

    fn value(&mut self, shape: &Shape) -> Value {
        match self.below(12) {
            0 => self.strays[self.random.next_u32() as usize % self.strays.len()].clone(),
            1..6 => shape.values[0].clone(),
            _ => shape.values[self.below(shape.values.len())].clone(),
        }
    }

    fn shape(&mut self, depth: usize) -> Shape {
        if depth == 0 {
            let index = self.below(self.leaves.len());
            return leaf(&self.leaves[index]);
        }
        let (a, b) = (self.shape(depth - 1), self.shape(0));
        let kind = self.below(7);
        let object = json!({"type": "object", "properties": {"a": a.schema, "b": b.schema}});
        let with = |mut schema: Value, more: Value| {
            schema.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            schema
        };
        let array = |items: Value, more| with(json!({"type": "array", "maxItems": 2, "items": items}), more);
        let schema = match kind {
            0 => object,
            1 => with(object, json!({"required": ["a"], "nullable": true})),
            2 => with(object, json!({"x-kubernetes-preserve-unknown-fields": true, "minProperties": 2})),
            3 => json!({"type": "object", "additionalProperties": a.schema, "maxProperties": 2}),
            4 => array(a.schema.clone(), json!({"minItems": 1})),
            5 => array(json!({"type": "integer"}), json!({"x-kubernetes-list-type": "set"})),
            _ => array(
                json!({"type": "object", "properties": {"key": {"type": "integer", "default": 0}, "a": a.schema}}),
                json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["key"]}),
            ),
        };
        let values = (0..VALUES_EACH).map(|_| match kind {
            0..4 => self.object(&[("a", &a), ("b", if kind == 3 { &a } else { &b }), ("unknown", &a)]),
            4 => (0..self.below(4)).map(|_| self.value(&a)).collect(),
            5 => (0..self.below(4)).map(|_| json!(self.below(2))).collect(),
            _ => {
                let key = leaf(&json!([{}, [0, 1, 2]]));
                (0..self.below(3)).map(|_| self.object(&[("key", &key), ("a", &a), ("unknown", &b)])).collect()
            }
        });
        Shape { values: values.collect(), schema }
    }

    fn object(&mut self, fields: &[(&str, &Shape)]) -> Value {
        let mut chosen = serde_json::Map::new();
        for (name, shape) in fields {
            if self.below(3) > 0 {
                chosen.insert((*name).to_owned(), self.value(shape));
            }
        }
        chosen.into()
    }
}

/// One CRD for all shapes. Each has an object of its own, so that its default applies only there.
fn definition(shapes: &[Shape]) -> Value {
    let holder = |shape: &Shape| json!({"type": "object", "properties": {"value": shape.schema}});
    let fields: Map<_, _> = shapes.iter().enumerate().map(|(index, it)| (format!("f{index}"), holder(it))).collect();
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "samples.differential.example.com"},
        "spec": {"group": "differential.example.com", "scope": "Cluster", "names": {"kind": "Sample", "plural": "samples"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema":
                {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}}}]}})
}

#[test]
fn offline_verdicts_pruning_and_defaults_agree_with_the_server() {
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut generator = Generator { random, leaves: list(LEAVES), strays: list(STRAYS) };
    let mut shapes: Vec<_> = generator.leaves.iter().map(leaf).collect();
    shapes.extend(list(RULES).iter().flat_map(with_each_rule));
    shapes.extend((0..COMPOSED).map(|index| generator.shape(1 + index % 2)));
    let definition = definition(&shapes);
    let admin = Plane::shared().admin();
    admin.apply("test", &definition.to_string());
    let crd = Crd::from_value(&definition).unwrap();
    let schema = crd.schema("v1").unwrap();

    let (mut accepted, mut refused, mut disagreements) = (0, 0, Vec::new());
    for (index, shape) in shapes.iter().enumerate() {
        for value in &shape.values {
            let mut object = json!({"apiVersion": "differential.example.com/v1", "kind": "Sample",
                "metadata": {"name": "a"}, "spec": {format!("f{index}"): {"value": value}}});
            let answer = admin.api("POST", "/apis/differential.example.com/v1/samples?dryRun=All").body(&object).send();
            let verdict = schema.check(object.clone());
            schema.prune_and_default(&mut object);
            let agrees = if answer.code == 201 {
                accepted += 1;
                // Older servers add `creationTimestamp: null` to an embedded resource.
                let kept: Value =
                    serde_json::from_str(&answer.body.replace("\"creationTimestamp\":null,", "")).unwrap();
                verdict.violations.is_empty() && kept["spec"] == object["spec"]
            } else {
                refused += 1;
                matches!(answer.code, 400 | 422) && !verdict.violations.is_empty()
            };
            if !agrees || !verdict.skipped.is_empty() {
                let server = answer.json().get("spec").cloned().unwrap_or_else(|| answer.message().into());
                disagreements.push(format!("{}\n  given {value}\n  we: {verdict:?}\n  server: {server}", shape.schema));
            }
        }
    }
    println!("{accepted} accepted, {refused} refused");
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    assert!(accepted > 150 && refused > 150);
}

#[test]
fn built_in_kinds_are_read_from_openapi() {
    let document = Plane::shared().admin().api("GET", "/openapi/v3/apis/apps/v1").ok();
    let deployment = Schema::from_openapi(&document, "apps", "v1", "Deployment").unwrap();
    let at = |path: &str| deployment.at(&path.parse().unwrap()).unwrap();
    let ports = at(".spec.template.spec.containers[0].ports");
    assert_eq!(ports.list_type, ListType::Map(vec!["containerPort".into(), "protocol".into()]));
    assert_eq!(
        ports.item_segment(0, &json!({"containerPort": 80})).to_string(),
        r#"[containerPort=80,protocol="TCP"]"#
    );
    assert!(at(".spec.selector").is_atomic() && !at(".spec.strategy").is_atomic());
    assert!(at(".spec.template.spec.containers[0].resources.limits.cpu").quantity);
    assert_eq!(deployment.pruned(&json!({"spec": {"replica": 1}})), [".spec.replica".parse().unwrap()]);
}
