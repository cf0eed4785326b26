use std::io::Write;

use flate2::write::GzEncoder;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::analysis::logs::{Digest, Logged};
use crate::model::yaml;

const START: Timestamp = Timestamp::constant(1_735_686_000, 0); // An hour before 2025.
const AUDIT: &str = include_str!("../../../tests/data/api-errors/1.34/audit.jsonl");
const REFUSAL: &str = include_str!("../../../tests/data/api-errors/1.34/pod-dropped-field.txt");

/// A line, and when the runtime took it.
type TimedLine = (Timestamp, String);
/// Makes a file of the lines, with its times in a zone.
type Exporter = fn(&[TimedLine], Offset) -> String;

fn each(lines: &[TimedLine], show: impl Fn(Timestamp, &str) -> String) -> String {
    lines.iter().map(|(time, line)| show(*time, line) + "\n").collect()
}

fn rows(lines: &[TimedLine], row: impl Fn(Timestamp, &str) -> Value) -> Value {
    lines.iter().map(|(time, line)| row(*time, line)).collect()
}

fn quoted(cell: &str) -> String {
    format!("\"{}\"", cell.replace('"', "\"\""))
}

fn local(time: Timestamp, zone: Offset) -> String {
    zone.to_datetime(time).strftime("%F %T%.3f").to_string()
}

fn fluent_bit(time: Timestamp, line: &str) -> String {
    json!({"time": time, "stream": "stderr", "_p": "F", "log": line, "kubernetes": {"namespace_name": "ops"}})
        .to_string()
}

const EXPORTS: [(&str, Exporter); 21] = [
    ("plain", |lines, _| each(lines, |_, line| line.to_owned())),
    ("kubectl", |lines, zone| each(lines, |time, line| format!("{:.9} {line}", time.display_with_offset(zone)))),
    ("a node's file", |lines, zone| {
        each(lines, |time, line| format!("{} stderr F {line}", time.display_with_offset(zone)))
    }),
    ("logcli", |lines, zone| {
        each(lines, |time, line| format!("{} {{pod=\"op-1\"}}   {}", time.display_with_offset(zone), line.trim()))
    }),
    ("logcli's jsonl", |lines, zone| {
        let stamp = |time: Timestamp| time.display_with_offset(zone).to_string();
        each(lines, |time, line| json!({"labels": {"pod": "op-1"}, "line": line, "timestamp": stamp(time)}).to_string())
    }),
    ("Loki's API", |lines, _| {
        let values = rows(lines, |time, line| json!([time.as_nanosecond().to_string(), line]));
        json!({"status": "success", "data": {"resultType": "streams", "result": [{"stream": {}, "values": values}]}})
            .to_string()
    }),
    ("Grafana's txt", |lines, _| {
        let rows = each(lines, |time, line| format!("{}\t{time:.3}\t{line}", time.as_millisecond()));
        format!("Common labels: {{\"namespace\":\"ops\"}}\nLine limit: 1000\n\n\n{rows}")
    }),
    ("Grafana's json", |lines, _| {
        rows(lines, |time, line| json!({"line": line, "timestamp": time.as_nanosecond().to_string(), "fields": {}}))
            .to_string()
    }),
    ("Grafana's CSV", |lines, zone| {
        let rows = each(lines, |time, line| format!("{},{},ops,error\r", local(time, zone), quoted(line)));
        format!("\u{feff}sep=,\r\n\"Time\",\"Line\",\"namespace\",\"level\"\r\n{rows}")
    }),
    ("aws logs tail", |lines, _| {
        each(lines, |time, line| {
            format!("{:.6} op-1_ops {}", time.display_with_offset(Offset::UTC), fluent_bit(time, line))
        })
    }),
    ("CloudWatch's export to S3", |lines, _| each(lines, |time, line| format!("{time:.3} {line}"))),
    ("aws logs filter-log-events", |lines, _| {
        let event = |time: Timestamp, line: &str| json!({"timestamp": time.as_millisecond(), "message": line, "ingestionTime": 1});
        lines.chunks(7).map(|page| format!("{:#}\n", json!({"events": rows(page, event), "nextToken": "a"}))).collect()
    }),
    ("aws logs get-query-results", |lines, _| {
        let cell = |field: &str, value: String| json!({"field": field, "value": value});
        let row =
            |time, line: &str| json!([cell("@timestamp", local(time, Offset::UTC)), cell("@message", line.into())]);
        format!("{:#}", json!({"results": rows(lines, row), "status": "Complete"}))
    }),
    ("Logs Insights' CSV", |lines, _| {
        let rows =
            each(lines, |time, line| format!("{},{}", local(time, Offset::UTC), quoted(&fluent_bit(time, line))));
        format!("@timestamp,@message\n{rows}")
    }),
    ("Logs Insights' JSON", |lines, _| {
        let row = |time, line: &str| json!({"@timestamp": local(time, Offset::UTC), "@message": {"log": line}});
        format!("{:#}", rows(lines, row))
    }),
    ("an export below a prompt and a warning", |lines, _| {
        let event = |time: Timestamp, line: &str| json!({"timestamp": time.as_millisecond(), "message": line});
        format!("$ aws logs filter-log-events\nDeprecationWarning: old\n{:#}", json!({"events": rows(lines, event)}))
    }),
    ("Elasticsearch's answer", |lines, _| {
        let hit = |time, line: &str| json!({"_id": "a", "_source": {"@timestamp": time, "log": line}});
        format!("{:#}", json!({"took": 1, "hits": {"total": {"value": 2}, "hits": rows(lines, hit)}}))
    }),
    ("Docker's file", |lines, _| each(lines, |time, line| fluent_bit(time, &format!("{line}\n")))),
    ("Cloud Logging's JSON", |lines, _| format!("{:#}", rows(lines, cloud_logging))),
    ("Cloud Logging's YAML", |lines, _| {
        each(lines, |time, line| format!("---\n{}", yaml::to_string(&cloud_logging(time, line)).trim_end()))
    }),
    ("Azure's records", |lines, _| {
        each(lines, |time, line| json!({"records": [{"time": time, "properties": {"log": line}}]}).to_string())
    }),
];

fn cloud_logging(time: Timestamp, line: &str) -> Value {
    let mut entry =
        json!({"insertId": "a", "logName": "projects/p/logs/stderr", "severity": "ERROR", "timestamp": time});
    match line.parse::<Value>() {
        Ok(record) if record.is_object() => entry["jsonPayload"] = record,
        _ => entry["textPayload"] = line.into(),
    }
    entry
}

/// Each step is the seconds since the last, a resource, and what became of it.
fn written(format: usize, steps: &[(i64, &str, usize)], zone: Offset) -> Vec<TimedLine> {
    let (mut lines, mut time) = (Vec::new(), START);
    for (seconds, name, outcome) in steps {
        time += SignedDuration::from_secs(*seconds);
        let (level, words) = [("error", REFUSAL.trim()), ("error", "disk is full"), ("info", "Reconciled")][*outcome];
        let (shown, letter) = (time.display_with_offset(zone), level[..1].to_uppercase());
        let record = match format {
            0 => format!(
                r#"{{"level":"{level}","ts":"{shown}","msg":{},"name":"{name}","namespace":"a"}}"#,
                json!(words)
            ),
            1 => format!("time=\"{shown}\" level={level} msg={words:?} name={name} namespace=a"),
            2 => format!("{shown}\t{}\t[a/{name}] {words}", level.to_uppercase()),
            4 => format!("\x1b[31m[{letter} {} Controller]\x1b[0m [a/{name}] {words}", local(time, Offset::UTC)),
            _ => format!("{letter}{} 1 c.go:2] [a/{name}] {words}", time.strftime("%m%d %T%.6f")),
        };
        lines.extend(record.lines().map(|line| (time, line.to_owned())));
    }
    lines
}

fn unwrapped(file: impl AsRef<[u8]>) -> io::Result<String> {
    io::read_to_string(read(file.as_ref())?)
}

/// All that a diagnosis goes by.
fn gist(file: impl AsRef<[u8]>) -> io::Result<Vec<String>> {
    fn history<Said>(seen: &Logged<Said>) -> String {
        format!("{:?}", (&seen.about.name, seen.count, seen.streak, seen.recovered, seen.first, seen.last))
    }
    let digest = Digest::of_log(read(file.as_ref())?, START + SignedDuration::from_hours(24))?;
    let refusals = digest.refusals.iter().map(|seen| format!("{:?} {}", seen.said.fields(), history(seen)));
    let errors = digest.errors.iter().map(|seen| format!("{} {}", seen.said, history(seen)));
    Ok(refusals.chain(errors).chain([format!("{:?}", digest.end)]).collect())
}

fn gzipped(text: &str) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes())?;
    encoder.finish()
}

fn zones() -> impl Strategy<Value = Offset> {
    (-48..=56).prop_map(|quarters| Offset::from_seconds(quarters * 900).unwrap_or(Offset::UTC))
}

proptest! {
    #![proptest_config(crate::seeded(24))]

    #[test]
    fn order_wrapping_and_zone_do_not_change_the_result(
        format in 0..5_usize,
        steps in prop::collection::vec((1..200_i64, prop::sample::select(&["db", "bus"]), 0..3_usize), 2..6),
        zone in zones(),
    ) {
        let clean = gist(each(&written(format, &steps, Offset::UTC), |_, line| line.to_owned()))?;
        prop_assert_eq!(clean.len() > 1, steps.iter().any(|(.., outcome)| *outcome < 2));
        let mut lines = written(format, &steps, zone);
        for order in ["oldest", "newest"] {
            for (name, export) in EXPORTS {
                prop_assert_eq!(&gist(export(&lines, zone))?, &clean, "{}, {} first", name, order);
            }
            lines.reverse();
        }
        let newest_first: String = lines.chunk_by(|a, b| a.0 == b.0).rev().map(|record| EXPORTS[0].1(record, zone)).collect();
        prop_assert_eq!(&gist(gzipped(&newest_first)?)?, &clean, "whole records, newest first");
    }

    #[test]
    fn a_damaged_export_never_panics(
        (_, export) in prop::sample::select(&EXPORTS),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..8),
    ) {
        let mut bytes = export(&written(3, &[(1, "db", 1), (1, "db", 2)], Offset::UTC), Offset::UTC).into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        prop_assert!(gist(bytes).map_or_else(|error| !error.to_string().is_empty(), |gist| !gist.is_empty()));
    }
}

#[test]
fn two_logs_that_were_joined_in_the_wrong_order_are_sorted() -> io::Result<()> {
    let lines = written(0, &[(1, "db", 2), (60, "db", 2), (60, "db", 1), (60, "db", 1)], Offset::UTC);
    let (plain, (previous, current)) = (EXPORTS[0].1, lines.split_at(2));
    let stamped = EXPORTS[1].1;
    for (first, second) in [(plain, plain), (plain, stamped), (stamped, plain)] {
        let joined = first(current, Offset::UTC) + &second(previous, Offset::UTC);
        assert_eq!(gist(joined)?, gist(plain(&lines, Offset::UTC))?);
    }
    Ok(())
}

#[test]
fn disorder_is_seen_at_the_end_of_a_large_log_however_it_comes() -> io::Result<()> {
    let line = |second: i64| format!("{} INFO {}\n", START + SignedDuration::from_secs(second), "a".repeat(2000));
    let log: String = (10..3000).chain([0]).map(line).collect();
    let utf16: Vec<u8> = format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [gzipped(&log)?, utf16, log.into_bytes()] {
        let mut file = tempfile::tempfile()?;
        file.write_all(&bytes)?;
        assert!(io::read_to_string(open(file)?)?.starts_with(&line(0)));
    }
    Ok(())
}

#[test]
fn a_line_that_the_runtime_cut_is_joined() -> io::Result<()> {
    let file = "2025-01-01T00:00:00.5Z stdout P ERROR disk \n2025-01-01T00:00:00.6Z stdout F is full\n";
    assert_eq!(unwrapped(file)?, "2025-01-01T00:00:00.500000000Z ERROR disk is full\n");
    Ok(())
}

#[test]
fn a_programs_own_fields_are_no_envelope() -> io::Result<()> {
    for log in [
        r#"{"@timestamp":"2025-01-01T00:00:00Z","level":"ERROR","message":"disk is full","resource.name":"db"}"#,
        r#"{"time":"2025-01-01T00:00:00Z","msg":"disk is full","line":"42","log":"main","items":["a"]}"#,
        "2025-01-01 00:00:00 ERROR Operator:12 - disk is full",
        "2025-01-01T00:00:00.000000+00:00 ERROR disk is full",
        "[2025-01-01 00:00:00,000] kopf.objects [ERROR   ] time, log, message",
    ] {
        assert_eq!(unwrapped(log)?, log);
    }
    let columns = "timestamp;level;message;name;namespace\n2025-01-01T00:00:00Z;error;disk is full;db;a\n";
    assert!(gist(columns)?[0].starts_with("disk is full (Some(\"db\"), 1"));
    Ok(())
}

#[test]
fn what_cannot_be_read_is_refused_with_the_cause() -> io::Result<()> {
    let cut = gzipped(AUDIT)?;
    for (file, cause) in [
        (&b"PK\x03\x04\x14\0"[..], "a zip archive"),
        (b"\x28\xb5\x2f\xfd\x04", "zstd"),
        (b"E\0R\0R\0O\0R\0", "not text"),
        (&cut[..cut.len() / 2], "incomplete"),
        (b"{\n \"events\": [{\"message\": \"a\"},", "starts as JSON, but: EOF"),
        (b"{\n \"events\": []}", "has no lines"),
        (b"{\n \"found\": {\"rows\": [{\"x\": 1}, {\"x\": 2}]}}", "its form is not known"),
        (b"events:\n- message: a\n", "--output json"),
        (b"2025-01-01T00:00:00.000Z,started\n", "CSV with no header"),
        (b"time,message\n1,a,b\n", "line 2 has more cells"),
        (b"Verb,RequestUri,StageReceivedTime\nget,/,\"02/01/2025, 10:00:00\"\n", "StageReceivedTime cannot be read"),
    ] {
        let said = unwrapped(file).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(said.contains(cause), "{cause}: {said}");
    }
    Ok(())
}

/// The server's refusals, then a success of the first, one a second.
fn audit_events() -> Vec<TimedLine> {
    let first = AUDIT.lines().next().unwrap_or_default();
    let accepted = first.replace("\"code\":422", "\"code\":200");
    let event = |(line, seconds): (&str, i64)| {
        let (mut event, time): (Value, _) =
            (line.parse().unwrap_or_default(), START + SignedDuration::from_secs(seconds));
        event["stageTimestamp"] = json!(time);
        (time, event.to_string())
    };
    AUDIT.lines().chain([accepted.as_str()]).zip(0..).map(event).collect()
}

fn as_gke(time: Timestamp, line: &str) -> Value {
    let event: Value = line.parse().unwrap_or_default();
    let (object, status) = (&event["objectRef"], &event["responseStatus"]);
    let group = object["apiGroup"].as_str().unwrap_or("core");
    let scope = object["namespace"].as_str().map(|name| format!("namespaces/{name}"));
    let word = |name: &str| object[name].as_str();
    let path = [Some(group), word("apiVersion"), scope.as_deref(), word("resource"), word("name"), word("subresource")];
    let mut request = event["requestObject"].clone();
    if request.is_object() {
        request["@type"] = "k8s.io/Patch".into();
    }
    json!({"logName": "projects/p/logs/cloudaudit.googleapis.com%2Factivity", "timestamp": time, "protoPayload": {
        "authenticationInfo": {"principalEmail": event["user"]["username"]},
        "methodName": format!("io.k8s.{group}.v1.things.{}", event["verb"].as_str().unwrap_or_default()),
        "resourceName": path.into_iter().flatten().collect::<Vec<_>>().join("/"),
        "request": request,
        "response": status,
        "status": if status["code"] == 200 { json!({}) } else { json!({"code": 3, "message": "INVALID_ARGUMENT"}) },
    }})
}

const AKS_COLUMNS: [(&str, &str); 8] = [
    ("Stage", "stage"),
    ("Verb", "verb"),
    ("RequestUri", "requestURI"),
    ("User", "user"),
    ("ObjectRef", "objectRef"),
    ("ResponseStatus", "responseStatus"),
    ("RequestObject", "requestObject"),
    ("StageReceivedTime", "stageTimestamp"),
];

fn aks_cells(line: &str) -> [String; 8] {
    let event: Value = line.parse().unwrap_or_default();
    AKS_COLUMNS.map(|(_, name)| event[name].as_str().map_or_else(|| event[name].to_string(), str::to_owned))
}

#[test]
fn an_audit_log_reads_the_same_from_every_cloud() -> io::Result<()> {
    let audits: [(&str, Exporter); 4] = [
        ("an EventList", |lines, _| {
            format!(
                "{:#}",
                json!({"kind": "EventList", "items": rows(lines, |_, line| line.parse().unwrap_or_default())})
            )
        }),
        ("GKE", |lines, _| format!("{:#}", rows(lines, as_gke))),
        ("AKSAudit from the API", |lines, _| {
            let columns = AKS_COLUMNS.map(|(name, _)| json!({"name": name}));
            json!({"tables": [{"columns": columns, "rows": rows(lines, |_, line| json!(aks_cells(line)))}]}).to_string()
        }),
        ("AKSAudit from the portal", |lines, _| {
            let row = |time: Timestamp, line: &str| {
                let [cells @ .., _] = aks_cells(line).map(|cell| quoted(&cell));
                format!("{},\"{}\"", cells.join(","), time.strftime("%-m/%-d/%Y, %-I:%M:%S%.3f %p"))
            };
            format!("{} [UTC]\n{}", AKS_COLUMNS.map(|(name, _)| name).join(","), each(lines, row))
        }),
    ];
    let gist = |file: &[u8]| {
        let digest = Digest::of_audit_log(read(file)?)?;
        let refusal = |seen: Logged| {
            let request = seen.request.map(|it| (it.user, it.verb, it.subresource, it.body.filter(Value::is_object)));
            (seen.said, request, seen.last, seen.recovered)
        };
        io::Result::Ok((digest.refusals.into_iter().map(refusal).collect::<Vec<_>>(), digest.writes.len(), digest.end))
    };
    let mut lines = audit_events();
    let clean = gist(EXPORTS[0].1(&lines, Offset::UTC).as_bytes())?;
    assert!(clean.0.len() == AUDIT.lines().count() && clean.0[0].3);
    for order in ["oldest", "newest"] {
        for (name, export) in EXPORTS.iter().chain(&audits) {
            assert!(gist(&gzipped(&export(&lines, Offset::UTC))?)? == clean, "{name}, {order} first");
        }
        lines.reverse();
    }
    Ok(())
}

#[test]
fn gkes_dry_runs_and_own_operations_are_no_writes() -> io::Result<()> {
    let (time, accepted) = audit_events().pop().unwrap_or_default();
    let real = as_gke(time, &accepted);
    let (mut dry_run, mut own) = (real.clone(), real.clone());
    dry_run["labels"] = json!({"command.gke.io/dryRun": "All"});
    own["protoPayload"]["methodName"] = "google.container.v1.ClusterManager.update".into();
    let file = json!([real, dry_run, own]).to_string();
    assert_eq!(Digest::of_audit_log(read(file.as_bytes())?)?.writes.len(), 1);
    Ok(())
}
