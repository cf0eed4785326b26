use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use jiff::{Timestamp, ToSpan};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::Archive;
use super::recording::{Header, Masked, Milestone, Recorder};
use crate::analysis::store::{LogSource, Lookup, Query, StoreEvent};
use crate::model::object::{GroupKind, Object, ObjectKey};

pub(super) fn open(bytes: &[u8]) -> std::io::Result<Archive> {
    Archive::read("test", bytes)
}

pub(super) fn config_map(name: &str, version: u32) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": "shop", "uid": name, "resourceVersion": version.to_string()}})
}

pub(super) fn look_up(archive: &Archive, namespace: &str, name: &str) -> Lookup {
    archive.store().view(archive.end).get(&ObjectKey::new(GroupKind::core("ConfigMap"), Some(namespace), name))
}

pub(super) fn tar(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.as_ref().len() as u64);
        tar.append_data(&mut header, path, content.as_ref()).unwrap();
    }
    tar.into_inner().unwrap()
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// One object at second 0, and a change to it at each of the next three.
fn recording() -> Vec<u8> {
    let header = Header { context: "prod".into(), ..Header::default() };
    let mut recorder = Recorder::new(Vec::new(), &header).unwrap();
    let query = Query::new(GroupKind::core("ConfigMap"), None);
    for second in 0..4 {
        let at = Timestamp::UNIX_EPOCH + i64::from(second).seconds();
        let object = Arc::new(Object::from_value(&config_map("a", second)).unwrap());
        recorder.event(at, &Masked(StoreEvent::Changed { query: query.clone(), object })).unwrap();
        recorder.mark(at, if second == 0 { Milestone::Ready } else { Milestone::Clock }).unwrap();
    }
    recorder.finish(Timestamp::UNIX_EPOCH + 10.seconds()).unwrap()
}

#[test]
fn a_recording_cut_anywhere_opens_up_to_the_cut() {
    let whole = recording();
    let counts: Vec<_> = (0..=whole.len()).map(|cut| open(&whole[..cut]).map_or(0, |cut| cut.events.len())).collect();
    assert!(counts.is_sorted());
    assert!((0..=4).all(|count| counts.contains(&count)));
    assert!(open(&whole[..whole.len() - 30]).unwrap().notes[0].contains("cut off"));
    assert_eq!(open(&whole).unwrap().notes, [""; 0]);
}

#[test]
fn a_wrong_checksum_is_noted() {
    let mut bytes = recording();
    let checksum = bytes.len() - 8;
    bytes[checksum] ^= 1;
    assert!(open(&bytes).unwrap().notes[0].contains("checksum"));
}

#[test]
fn a_later_format_is_refused_by_its_number() {
    let error = open(b"{\"format\":\"kubectl-operand-recording\",\"version\":3}\n").err().unwrap();
    assert!(error.to_string().contains("version 3"));
}

#[test]
fn a_replay_follows_the_recorded_clock() {
    let mut replay = open(&recording()).unwrap().replay();
    assert_eq!(replay.advance(Duration::ZERO).len(), 1);
    assert_eq!(replay.advance(Duration::from_millis(900)).len(), 0);
    assert_eq!(replay.until_next(), Some(Duration::from_millis(100)));
    assert_eq!((replay.step().len(), replay.elapsed()), (1, Duration::from_secs(1)));
    assert_eq!(replay.advance(Duration::MAX).len(), 2);
    assert_eq!((replay.until_next(), replay.elapsed()), (None, replay.length()));
}

#[test]
fn only_a_gathered_list_shows_that_an_object_is_absent() {
    let list = |kind: &str, metadata: Value| {
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "items": [config_map("a", 1)]}).to_string()
    };
    for (path, list, is_whole) in [
        ("x/namespaces/shop/core/configmaps.yaml", list("ConfigMapList", json!({})), true),
        ("shop/configmaps.json", list("ConfigMapList", json!({})), true),
        ("shop/configmaps.json", list("List", json!({})), false),
        ("shop/configmaps.json", list("ConfigMapList", json!({"continue": "x"})), false),
        ("shop/some.json", list("ConfigMapList", json!({})), false),
        ("other/configmaps.json", list("ConfigMapList", json!({})), false),
    ] {
        let archive = open(&gzip(&tar(&[(path, list)]))).unwrap();
        assert!(look_up(&archive, "shop", "a").object().is_some());
        assert_eq!(look_up(&archive, "shop", "b").is_absent(), is_whole, "{path}");
        assert!(!look_up(&archive, "other", "b").is_absent());
    }
}

#[test]
fn the_later_copy_counts_and_a_bad_file_is_named() {
    let files = [
        ("1.json", config_map("a", 9).to_string()),
        ("2.JSON", config_map("a", 10).to_string()),
        ("3.yaml", config_map("a", 8).to_string()),
        ("4.yaml", "a: [".to_owned()),
        ("._4.yaml", "\0\x05".to_owned()),
        ("metrics.json", r#"{"status": "success"}"#.to_owned()),
    ];
    let archive = open(&tar(&files)).unwrap();
    assert_eq!(&*look_up(&archive, "shop", "a").found().unwrap().resource_version, "10");
    assert_eq!(archive.notes.iter().filter(|note| note.starts_with("left out")).count(), 1);
    assert!(archive.notes[0].contains("4.yaml, line"));
}

#[test]
fn files_as_windows_saves_them_open() {
    let log = "==== START logs for container c of pod shop/p ====\r\nx: [\r\n==== END logs for container c of pod shop/p ====";
    let dump = format!("\u{feff}{}\r\n{log}\r\n{}\r\n", config_map("a", 1), config_map("b", 1));
    let archive = open(&dump.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert!(look_up(&archive, "shop", "b").object().is_some());
    let plain = std::io::read_to_string(flate2::read::GzDecoder::new(&recording()[..])).unwrap();
    assert_eq!(open(format!("\u{feff}{plain}").replace('\n', "\r\n").as_bytes()).unwrap().events.len(), 4);
}

#[test]
fn a_long_log_keeps_its_last_whole_lines() {
    let log: String = (0..200_000).map(|number| format!("line {number}\r\n")).collect();
    let files = [("a.json", config_map("a", 1).to_string()), ("namespaces/shop/pods/p/c/c/logs/current.log", log)];
    let store = open(&tar(&files)).unwrap().store();
    let source = LogSource { namespace: "shop".into(), pod: "p".into(), container: "c".into(), previous: false };
    let kept: String = store.view(Timestamp::UNIX_EPOCH).log(&source).unwrap().chunks().collect();
    assert!(kept.starts_with("line 1") && kept.ends_with("line 199999\n") && kept.len() < 1 << 20);
}

#[test]
fn an_archive_that_declares_too_much_is_refused_unread() {
    let mut header = tar::Header::new_gnu();
    header.set_path("a.yaml").unwrap();
    header.set_size(1 << 40);
    header.set_cksum();
    assert!(open(&gzip(header.as_bytes())).err().unwrap().to_string().contains("more than 2 GiB"));
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn damage_never_panics(which in 0..3usize, edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4)) {
        let logs = format!("{}\n==== START logs for container c of pod shop/p ====\nx\n", config_map("a", 1));
        let mut plain = Vec::new();
        std::io::copy(&mut flate2::read::GzDecoder::new(&recording()[..]), &mut plain).unwrap();
        let mut bytes = [plain, tar(&[("a.json", logs.clone())]), logs.into_bytes()][which].clone();
        edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
        if let Ok(archive) = open(&bytes) {
            archive.store();
            prop_assert!(archive.start <= archive.end);
        }
    }
}
