use std::io::{Cursor, Write};

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::analysis::store::LogSource;
use crate::io::archive::Archive;
use crate::io::archive::tests::{config_map, gzip, look_up, open, tar};
use crate::model::yaml;

fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}})
}

fn yaml_list(names: &[&str]) -> String {
    yaml::to_string(&list(&names.iter().map(|name| config_map(name, 1)).collect::<Vec<_>>()))
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut writer = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    writer.write_all(bytes).unwrap();
    writer.finish().unwrap()
}

fn zip(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in files {
        zip.start_file(*path, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_ref()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn values(archive: &Archive) -> Vec<Value> {
    let store = archive.store();
    let feeds = store.feeds().filter(|(query, _)| query.namespace.is_none());
    feeds.flat_map(|(_, feed)| feed.objects(None)).map(|object| object.value()).collect()
}

fn names(archive: &Archive) -> String {
    values(archive).iter().map(|value| value["metadata"]["name"].as_str().unwrap()).collect()
}

/// What keeps a verdict from being `settled`.
fn unread(archive: &Archive) -> Vec<String> {
    let parts = archive.store().view(archive.end).unchecked();
    parts.iter().map(|part| format!("{}: {}", part.what, part.why.trim_start_matches("unreadable: "))).collect()
}

fn refusal(bytes: &[u8]) -> String {
    open(bytes).err().unwrap().to_string()
}

#[test]
fn outputs_appended_in_any_form_are_all_read() {
    let forms = |name| {
        let (one, all) = (config_map(name, 1), list(&[config_map(name, 1)]));
        let indented = yaml_list(&[name]).replace("\n  ", "\n    ").replace("\n- ", "\n  - ");
        let flow = format!("---\n{{\n  apiVersion: v1,\n  kind: List,\n  items: [{one}],\n}}\n");
        let json =
            [&one, &all, &all["items"], &json!([all])].map(|value| [format!("{value}\n"), format!("{value:#}\n")]);
        [yaml::to_string(&one), yaml_list(&[name]), indented, flow].into_iter().chain(json.into_iter().flatten())
    };
    let between =
        ["", "---\n", "\u{feff}", "\n== pods ==\n$ kubectl get\n", "Warning: v1 Endpoints: old\nNo resources found\n"];
    for first in forms("a") {
        for (second, text) in forms("b").flat_map(|second| between.map(|text| (second.clone(), text))) {
            let file = format!("{first}{text}{second}");
            for file in [file.replace('\n', "\r\n"), file] {
                let archive = open(file.as_bytes()).unwrap();
                assert_eq!((names(&archive), unread(&archive)), ("ab".into(), vec![]), "{file}");
            }
        }
    }
}

#[test]
fn what_is_not_read_is_named_and_spoils_nothing_else() {
    let (a, b) = (yaml_list(&["a"]), yaml_list(&["b"]));
    let both = format!("{:#}", list(&[config_map("a", 1), config_map("x", 1), config_map("b", 1)]));
    let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    for (file, cause) in [
        (yaml_list(&["a", "x", "b"]).replace("name: x", "name: x: y"), "line 13: "),
        (both.replace(r#""name": "x""#, r#""name": x"#), "line 14: this is not valid JSON"),
        (both.replace(r#""name": "x""#, r#""name": "x"#), "line 14: this is not valid JSON"),
        (both.replace(r#""uid": "x""#, &format!(r#""y": {deep}"#)), "nested more than"),
        (both.replace(r#""name": "x","#, ""), "no metadata.name"),
        (format!("{a}Error from server (Forbidden): pods is forbidden\n{b}"), "line 13: kubectl wrote an error"),
        (format!("{a}NAME   READY\nweb    1/1\n{b}"), "a table"),
        (format!("{a}Name:   web\nLabels:  a=b\n         c=d\n{b}"), "a description"),
        (format!("{a}pods.json:{}\n{b}", config_map("x", 1)), "other text"),
        (format!("{a}{b}{}", yaml_list(&["x"]).split("    uid").next().unwrap()), "cut off"),
        (format!("{a}{b}{}", both.split(r#""uid": "x""#).next().unwrap()), "cut off"),
        (format!("{a}{}\n{b}", json!({"type": "ADDED", "object": config_map("x", 1)})), "inside something"),
        (format!("{a}{b}---\nmetadata:\n  name: x\n"), "no apiVersion and kind"),
        (format!("{a}{b}==== START logs for container c of pod shop/p ====\n{a}"), "cut off"),
    ] {
        let archive = open(file.as_bytes()).unwrap();
        assert_eq!(names(&archive), "ab", "{file}");
        assert!(matches!(&unread(&archive)[..], [one] if one.contains(cause)), "{:?} in {file}", unread(&archive));
        assert!(archive.notes[0].contains(cause));
    }
}

#[test]
fn a_list_may_name_its_kind_last_and_share_values() {
    let typed = "apiVersion: v1\nitems:\n- metadata: {name: a}\n- metadata: {name: b}\nkind: PodList\n";
    assert!(values(&open(typed.as_bytes()).unwrap()).iter().map(|pod| &pod["kind"]).eq(&[json!("Pod"), json!("Pod")]));
    let shared = yaml_list(&["a", "b", "c"]).replace("uid: b", "uid: &one b").replace("uid: c", "uid: *one");
    assert_eq!(values(&open(shared.as_bytes()).unwrap())[2]["metadata"]["uid"], "b");
    let no_list =
        json!({"apiVersion": "a.io/v1", "items": [1, {"b": 2}], "kind": "ToDoList", "metadata": {"name": "a"}});
    for file in [no_list.to_string(), yaml::to_string(&no_list)] {
        assert_eq!(values(&open(file.as_bytes()).unwrap()), std::slice::from_ref(&no_list));
    }
}

#[test]
fn whole_numbers_are_integers_however_they_are_written() {
    let file = r#"{"apiVersion": "a.io/v1", "kind": "A", "metadata": {"name": "a", "generation": 2.0 },
        "spec": [10.00, 100, 0, 0.0, 1.50, 1.05, "1.0"]}"#;
    let object = &values(&open(file.as_bytes()).unwrap())[0];
    assert_eq!(object["metadata"]["generation"].as_i64(), Some(2));
    assert_eq!(object["spec"], json!([10, 100, 0, 0, 1.5, 1.05, "1.0"]));
}

#[test]
fn archives_open_however_they_are_nested() {
    let (a, b) = (yaml_list(&["a"]).into_bytes(), yaml_list(&["b"]).into_bytes());
    let inner = zip(&[("dump\\b.yaml.xz", xz(&b)), ("__MACOSX/._b.yaml", vec![0, 5])]);
    let outer = [("a.txt", a.clone()), ("more.zip", inner), ("photo.png", vec![0x89, 0, 0])];
    let joined = [xz(&a), xz(&b)].concat();
    let two = [gzip(&tar(&[("a.yaml", a)])), gzip(&tar(&[("b.yaml", b)]))].concat();
    let nested = zip(&[("x.tgz", gzip(&tar(&outer)))]);
    for bytes in [xz(&tar(&outer)), zip(&outer), nested, gzip(&zip(&outer)), joined, two] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        for archive in [open(&bytes).unwrap(), Archive::open(file.path()).unwrap()] {
            assert_eq!((names(&archive), unread(&archive)), ("ab".into(), vec![]));
        }
    }
}

#[test]
fn packing_that_cannot_be_read_is_named() {
    let a = yaml_list(&["a"]).into_bytes();
    let zstd = b"\x28\xb5\x2f\xfd\0\0".to_vec();
    assert!(refusal(&zstd).contains("zstd"));
    assert!(refusal(&(0..20).fold(a.clone(), |bytes, _| gzip(&bytes))).contains("packed more than"));
    assert!(refusal(&a.iter().flat_map(|byte| [*byte, 0]).collect::<Vec<_>>()).contains("UTF-16"));
    for bad in [zstd, xz(&a)[..40].to_vec(), zip(&[("b.yaml", &a)])[..60].to_vec()] {
        let archive = open(&tar(&[("bad", bad), ("a.yaml", a.clone())])).unwrap();
        assert!(names(&archive) == "a" && unread(&archive)[0].starts_with("bad: "));
    }
    let mut damaged = gzip(&tar(&[("a.yaml", a)]));
    *damaged.iter_mut().nth_back(6).unwrap() ^= 1;
    assert!(unread(&open(&damaged).unwrap()).concat().contains("checksum"));
}

#[test]
fn a_zip_that_declares_too_much_is_refused_unread() {
    let mut bytes = zip(&[("a.yaml", "a: 1")]);
    let size = memchr::memmem::find(&bytes, b"PK\x01\x02").unwrap() + 24;
    bytes[size..size + 4].copy_from_slice(&(3u32 << 30).to_le_bytes());
    assert!(refusal(&tar(&[("a.yaml", yaml_list(&["a"]).into_bytes()), ("b.zip", bytes)])).contains("more than 2 GiB"));
}

#[test]
fn redacted_values_are_masks() {
    let head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n";
    let json = |value: &str| {
        let map = json!({"apiVersion": "v1", "data": {"a": "?", "b": "kept"}, "kind": "ConfigMap", "metadata": {"name": "a"}});
        format!("{:#}", list(&[map])).replace("\"?\"", value)
    };
    let sos = "kubectl_get_-o_json_configmaps";
    for (path, file, expected) in [
        ("a.yaml", format!("{head}  a: ***HIDDEN***:80\n  b: kept\n"), "<masked>:80"),
        ("a.yaml", format!("{head}  a: '********'\n  b: kept\n"), "********"),
        (sos, format!("{head}  a: *******\n  b: kept\n"), "<masked>"),
        ("a.json", json("\"http://***HIDDEN***/\""), "http://<masked>/"),
        ("a.json", json("***HIDDEN***"), "<masked>"),
        ("a.json", json("10***HIDDEN***").replace(['\n', ' '], ""), "10<masked>"),
        ("a.json", json(r#""***HIDDEN***"{\"x""#), "<masked>"),
    ] {
        let archive = open(&tar(&[(path, &file)])).unwrap();
        assert_eq!(values(&archive)[0]["data"], json!({"a": expected, "b": "kept"}), "{file}");
    }
    for padding in 65_400..65_480 {
        let file = format!("{head}  a: {}***HIDDEN***\n", "x".repeat(padding + 100));
        assert!(values(&open(file.as_bytes()).unwrap())[0]["data"]["a"].as_str().unwrap().ends_with("x<masked>"));
    }
}

#[test]
fn a_redaction_proves_no_absence_and_hides_no_loss() {
    let mut items = [config_map("***HIDDEN***", 1), config_map("***HIDDEN***", 2)];
    items[1]["metadata"]["uid"] = "other".into();
    let file = |items: &[Value]| json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": items}).to_string();
    assert!(!look_up(&open(&tar(&[("shop/configmaps.json", file(&items[..1]))])).unwrap(), "shop", "b").is_absent());
    assert!(unread(&open(file(&items).as_bytes()).unwrap())[0].contains("redacted name"));
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {url: 'hunter2@***HIDDEN***'}";
    assert!(!values(&open(secret.as_bytes()).unwrap())[0].to_string().contains("hunter2"));
}

#[test]
fn the_folder_names_the_kind_of_an_object_that_does_not() {
    for (path, expected) in [
        ("config/pod/node/service.json", "v1 Pod"),
        ("config/node/a.json", "v1 Node"),
        ("config/version.json", "config.openshift.io/v1 ClusterVersion"),
        ("config/ingress.json", "config.openshift.io/v1 Ingress"),
        ("config/clusteroperator/dns.json", "config.openshift.io/v1 ClusterOperator"),
        (
            "config/clusteroperator/imageregistry.operator.openshift.io/config/cluster.json",
            "imageregistry.operator.openshift.io/v1 Config",
        ),
        ("config/storage/storageclasses/a.json", "storage.k8s.io/v1 StorageClass"),
        ("conditional/namespaces/shop/pods/a/a.json", "v1 Pod"),
        ("bundle/cluster-resources/ingress/shop.json", "networking.k8s.io/v1 Ingress"),
        ("bundle/cluster-resources/pvcs/shop.json", "v1 PersistentVolumeClaim"),
        ("bundle/cluster-resources/storage-classes.json", "storage.k8s.io/v1 StorageClass"),
    ] {
        for file in [r#"{"metadata": {"name": "a"}}"#, r#"[{"metadata": {"name": "a"}}]"#] {
            let object = &values(&open(&tar(&[(path, file)])).unwrap())[0];
            assert_eq!(format!("{} {}", object["apiVersion"], object["kind"]).replace('"', ""), expected);
        }
    }
}

#[test]
fn each_tools_logs_are_found() {
    let pod = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-0", "namespace": "shop"},
        "spec": {"containers": [{"name": "my-app"}]}}"#;
    for (path, previous) in [
        ("namespaces/shop/pods/web-0/my-app/my-app/logs/previous.log", true),
        ("b/cluster-resources/pods/logs/shop/web-0/my-app.log", false),
        ("b/cluster-resources/pods/logs/shop/web-0/my-app-previous.log", true),
        ("config/pod/shop/logs/web-0/my-app_previous.log", true),
        ("config/pod/shop/logs/web-0/errors.log", false),
        ("conditional/namespaces/shop/pods/web-0/containers/my-app/logs/last-50-lines.log", false),
        ("conditional/namespaces/shop/pods/web-0/my-app/current.log", false),
        ("kubernetes/cluster-info/shop/podlogs/web-0/kubectl_--namespace_shop_logs_web-0_-c_my-app", false),
        ("sos_strings/kubernetes/kubectl_--namespace_shop_logs_web-0_-c_my-app.tailed", false),
        ("kubernetes/pods/kubectl_--kubeconfig_.a.b_--namespace_shop_logs_web-0", false),
        ("openshift/namespaces/shop/pods/podlogs/oc_logs_--namespace_shop_web-0_-p", true),
    ] {
        let store = open(&tar(&[(path, "it broke\n"), ("pod.json", pod)])).unwrap().store();
        let source = LogSource { namespace: "shop".into(), pod: "web-0".into(), container: "my-app".into(), previous };
        assert_eq!(store.log(&source).map(|log| log.chunks().collect()), Some("it broke\n".to_owned()), "{path}");
    }
}

#[test]
fn a_sosreport_gives_its_commands_output_and_not_the_hosts_files() {
    let archive = open(&tar(&[
        ("sosreport-n1/etc/kubernetes/manifests/etcd.yaml", yaml_list(&["x"])),
        ("sosreport-n1/sos_commands/kubernetes/kubectl_get_-o_yaml_cm", format!("Warning: old\n{}", yaml_list(&["a"]))),
        ("sosreport-n1/sos_commands/kubernetes/kubectl_get_nodes", "NAME   STATUS\n".into()),
        ("sosreport-n1/sos_commands/block/lsblk", "NAME   SIZE\n".into()),
        ("sosreport-n1/sos_strings/kubernetes/kubectl_get_-o_json_pods.tailed", "  }]\n}\n".into()),
    ]))
    .unwrap();
    assert_eq!(names(&archive), "a");
    assert!(
        matches!(&unread(&archive)[..], [table, end] if end.contains("only its end") && table.contains("get_nodes"))
    );
}

#[test]
fn a_file_of_any_name_is_read_or_named() {
    let b = yaml_list(&["b"]);
    let long = format!("{}{b}", "Some words.\n".repeat(1000));
    let audit = r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","metadata":{"name":"x"}}"#;
    for (path, file, read, named) in [
        ("out.txt", format!("== maps ==\n$ kubectl get cm -o yaml\n{b}"), "ab", None),
        ("dump.log", format!("{:#}", list(&[config_map("b", 1)])), "ab", None),
        ("notes.md", long.clone(), "a", Some("notes.md, line 1001")),
        ("all", format!("NAME   READY\n{:#}", json!([config_map("b", 1)])), "a", Some("all, line 4")),
        ("jq.txt", format!("Maps\n{:#}", list(&[config_map("b", 1)])), "a", Some("jq.txt, line 3")),
        ("yq.txt", format!("Maps\n{}", yaml::to_string(&json!([config_map("b", 1)]))), "a", Some("yq.txt, line 2")),
        ("sorted.txt", json!({"items": [config_map("b", 1)]}).to_string(), "ab", None),
        ("dated.log", format!("Sun Jan 3\n{b}"), "a", Some("dated.log, line 2")),
        ("wide.txt", b.chars().flat_map(|letter| [letter, '\0']).collect(), "a", Some("wide.txt")),
        ("operator.log", long, "a", None),
        ("audit.log", audit.to_owned(), "a", None),
        ("config/configmaps/shop/templates/map.yaml", b, "a", None),
    ] {
        let archive = open(&tar(&[(path, file), ("a.yaml", yaml_list(&["a"]))])).unwrap();
        let unread = unread(&archive);
        assert_eq!((&*names(&archive), unread.first().and_then(|part| part.split(':').next())), (read, named));
    }
}

#[test]
fn many_losses_with_one_cause_are_one_note_and_are_all_counted() {
    let events = json!({"items": vec![json!({"namespace": "shop", "lastTimestamp": "2024-05-01T10:00:00Z"}); 150]});
    let setting = json!({"apiVersion": "operator.openshift.io/v1", "kind": "DNS", "name": "default", "spec": {}});
    let files = [("events/shop.json", events), ("dns.json", setting), ("a.json", config_map("a", 1))];
    let archive = open(&tar(&files.map(|(path, value)| (path, value.to_string())))).unwrap();
    assert!(
        archive.notes[0].starts_with("left out 151 parts, such as events/shop.json, line 1: it is only an excerpt")
    );
    assert!(!archive.notes[1].contains("left out"));
    assert!(unread(&archive).len() == 101 && unread(&archive)[100].starts_with("51 more parts"));
}

#[test]
fn different_objects_of_one_name_are_noted() {
    let is_noted = |uid: &str| {
        let mut later = config_map("a", 2);
        later["metadata"]["uid"] = uid.into();
        open(list(&[config_map("a", 1), later]).to_string().as_bytes()).unwrap().notes.concat().contains("two clusters")
    };
    assert_eq!(["a", "", "other"].map(is_noted), [false, false, true]);
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn any_text_in_a_list_comes_through(texts in prop::collection::vec(r#"([-a:#,\[\]{}"'\\ \n]|items:|apiVersion: |é){0,12}"#, 1..4)) {
        let item = |(index, text): (usize, &String)| {
            let mut item = config_map(&index.to_string(), 1);
            item["data"] = json!({"items": [text], text: text});
            item
        };
        let items: Vec<_> = texts.iter().enumerate().map(item).collect();
        for file in [list(&items).to_string(), format!("{:#}", list(&items)), yaml::to_string(&list(&items))] {
            prop_assert_eq!(&values(&open(file.as_bytes()).unwrap()), &items, "{}", file);
        }
    }

    #[test]
    fn a_list_cut_anywhere_gives_whole_objects_and_says_so(cut in any::<prop::sample::Index>(), is_json: bool) {
        let items = [config_map("a", 1), config_map("b", 1), config_map("c", 1)];
        let file = if is_json { format!("{:#}", list(&items)) } else { yaml::to_string(&list(&items)) };
        if let Ok(archive) = open(&file.as_bytes()[..cut.index(file.len())]) {
            prop_assert!(items.starts_with(&values(&archive)));
            prop_assert!(values(&archive) == items || !unread(&archive).is_empty());
        }
    }
}
