use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/yaml");

fn values(bytes: &[u8]) -> Result<Vec<Value>, YamlError> {
    documents(bytes).into_iter().map(|document| Ok(document?.value)).collect()
}

fn assert_round_trip(text: &str) {
    let expected = json!({ text: text, "list": [text] });
    assert_eq!(values(to_string(&expected).as_bytes()), Ok(vec![expected.clone()]), "{text:?}");
    let by_line = format!("{0}: {1}\nlist:\n- {1}\n", key(text), scalar(&text.into()));
    assert_eq!(values(by_line.as_bytes()), Ok(vec![expected]), "{text:?}");
}

#[test]
fn reads_what_kubectl_reads_and_refuses_what_it_refuses() {
    let mut count = 0;
    for path in std::fs::read_dir(CASES).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "yaml") {
            let answer = value(&std::fs::read_to_string(path.with_extension("json")).unwrap()).unwrap();
            let read = values(&std::fs::read(&path).unwrap());
            assert_eq!(read.as_ref().ok(), answer.as_array(), "{}: {read:?}", path.display());
            count += 1;
        }
    }
    assert_eq!(count, 51);
}

#[test]
fn awkward_strings_are_read_back_unchanged() {
    let answer = std::fs::read(Path::new(CASES).join("write-strings.json")).unwrap();
    let answer: Value = serde_json::from_slice(&answer).unwrap();
    let strings = answer[0]["spec"]["strings"].as_array().unwrap();
    assert_eq!(strings.len(), 77);
    strings.iter().for_each(|text| assert_round_trip(text.as_str().unwrap()));
}

#[test]
fn ordinary_strings_are_not_quoted() {
    for text in ["nginx:1.27", "--port=80", "100m", "2024-01-02T03:04:05Z", "a, b", "it's", "1.2.3", "é"] {
        assert_eq!(key(text), text);
    }
}

#[test]
fn a_broken_document_is_named_by_line_and_hides_no_other() {
    let found = documents(b"# one\na: 1\n---\nb: 1\n c: hunter2\n---\n\nd: 1\n");
    let lines: Vec<_> = found.iter().map(|it| it.as_ref().map(|ok| ok.line).map_err(|error| error.line)).collect();
    assert_eq!(lines, [Ok(2), Err(5), Ok(8)]);
}

#[test]
fn json_keeps_its_lines_and_may_be_followed_by_yaml() {
    let found: Vec<_> = documents(b"\n{\"a\":\n1.0}\n---\nb: 2").into_iter().flatten().collect();
    let found: Vec<_> = found.into_iter().map(|document| (document.line, document.value)).collect();
    assert_eq!(found, [(2, json!({"a": 1})), (5, json!({"b": 2}))]);
    assert_eq!(values(b"{}\n{}\n{\"a\":}").unwrap_err().line, 3);
}

#[test]
fn errors_do_not_quote_the_input() {
    for text in ["a: *hunter2", "a: !!int hunter2", "--- hunter2", "a: @hunter2", "a: !hunter2!x y", "[hunter2]: 1"] {
        let message = values(text.as_bytes()).unwrap_err().message;
        assert!(!message.contains("hunter") && !message.contains('@'), "{message}");
    }
}

#[test]
fn surprises_are_warned_of() {
    let text = b"a: 1\na: 2\non: 3\nb: &b {c: 1}\nd: {<<: *b, c: 2}\ne: \xe9\n";
    let lines: Vec<_> = documents(text).remove(0).unwrap().warnings.iter().map(|warning| warning.line).collect();
    assert_eq!(lines, [2, 3, 6]);
}

#[test]
fn nesting_is_limited_even_through_aliases() {
    let nest = |inner: &str| format!("{}{inner}{}", "[".repeat(100), "]".repeat(100));
    for text in ["[".repeat(100_000), "{\"a\":".repeat(100_000), format!("a: &a {}\nb: {}", nest("1"), nest("*a"))] {
        assert!(values(text.as_bytes()).is_err());
    }
}

#[test]
fn one_value_is_typed_as_in_a_manifest() {
    for (text, expected) in
        [("0644", json!(420)), ("", json!(null)), ("'3'", json!("3")), ("{a: no}", json!({"a": false}))]
    {
        assert_eq!(value(text), Ok(expected));
    }
    assert!(value("a: 1\n---\nb: 2").is_err());
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn any_string_is_read_back_unchanged(text in "[-+_.0-9exob]{0,6}|[-a:#?'\" \n\t\\\\]{0,8}|(?s:.){0,8}") {
        assert_round_trip(&text);
    }

    #[test]
    fn errors_point_into_the_input(text in "[-a1:&*<!|>{}\\[\\],'\" \n]{0,40}") {
        for error in documents(text.as_bytes()).into_iter().filter_map(Result::err) {
            prop_assert!((1..=text.lines().count() + 1).contains(&error.line));
        }
    }
}

#[test]
fn a_top_key_that_starts_like_a_separator_is_read_back() {
    let object = serde_json::json!({"---c": ["---c"], "k": "---c"});
    assert_eq!(super::value(&super::to_string(&object)), Ok(object));
}

#[test]
fn kubectls_other_line_breaks_add_no_indentation() {
    let text = "a:\n  b: |\n    one\u{2028}    two\u{85}    three\n  c: 'x\u{2029}    y'\n  d: x\u{2028}y\n";
    let wanted = serde_json::json!({"a": {"b": "one\u{2028}two\nthree\n", "c": "x\u{2029}y", "d": "x\u{2028}y"}});
    assert_eq!(serde_json::from_slice::<Value>(&super::to_json(text.as_bytes(), 1).unwrap().json).unwrap(), wanted);
    assert_eq!(value(text), Ok(wanted));
    assert_eq!(value("a\u{fdd0} b"), Ok("a\u{fdd0} b".into()), "our own mark is text in a file");
}

#[test]
fn what_kubectl_prints_takes_the_fast_way() {
    let text = "a:\n- b: one two\n    three\n  c: |\n    x\n\n    y\n  \"80\": {}\n- 'it''s'\nf:d:\n  .: 0644\n  k:{\"e\":1}: é\n";
    assert_eq!(serde_json::from_slice::<Value>(&block::to_json(text).unwrap()).unwrap(), value(text).unwrap());
}

proptest! {
    #![proptest_config(crate::seeded(5000))]

    #[test]
    fn the_fast_way_agrees_with_the_parser(
        text in r#"((|||  |  |    | )(||- )([a-c]: |[a-f]: |[a-f]: |[a-c]:|on: |"d": |<<: |)(|||x|x|x y|1|1\.0|no|\{\}|\||>-|"x"|&a x|\*a|[-x1:#?'"\t é\[\]]{1,3})\n){1,5}"#,
    ) {
        if let Some(json) = block::to_json(&text) {
            let read = tree::parse(&text, 1).map(|document| (document.value, document.warnings));
            prop_assert_eq!(Ok((serde_json::from_slice(&json).unwrap(), Vec::new())), read);
        }
    }
}
