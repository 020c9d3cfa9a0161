//! `import`, `export`, `checkpoint` and `snapshot`.

use sealkv::{Record, record::Hash};
use sealkv_testkit::sandbox::Sandbox;
use serde_json::{Value, json};

use crate::{RECORDS, expected};

#[track_caller]
fn assert_is_expected(checkpoint: &Value) {
    for (member, value) in expected("checkpoint").as_object().unwrap() {
        assert_eq!(&checkpoint[member], value, "{member}");
    }
}

const PERSISTENT_BACKENDS: &[&str] =
    if cfg!(feature = "rocksdb") { &["redb", "sled", "rocksdb"] } else { &["redb", "sled"] };

/// As `jq .` prints it.
fn pretty(json: &str) -> String {
    format!("{:#}\n", serde_json::from_str::<Value>(json).unwrap())
}

fn filled() -> Sandbox {
    let sandbox = Sandbox::new();
    let _ = sandbox.pipe(RECORDS, "import -").ok();
    sandbox
}

#[test]
fn the_vectors_give_their_checkpoint_in_any_order_on_every_backend() {
    for (seed, backend) in (0..9).zip(PERSISTENT_BACKENDS.iter().chain(&["memory"]).cycle()) {
        let (sandbox, mut lines) = (Sandbox::new(), Vec::from_iter(RECORDS.lines()));
        fastrand::Rng::with_seed(seed).shuffle(&mut lines);
        sandbox.write("records", lines.join("\n"));
        let counts = sandbox.json(&format!("import records --checkpoint --backend {backend}"));
        assert_is_expected(&counts["checkpoint"]);
        let count = |name| counts[name].as_u64().unwrap() as usize;
        assert_eq!([count("read"), count("rejected")], [lines.len(), 0]);
        assert_eq!(count("stored") + count("unchanged") + count("pending"), lines.len());
        if *backend != "memory" {
            assert_is_expected(&sandbox.json("checkpoint"));
        }
    }
}

#[test]
fn an_export_holds_the_winners_in_key_order_and_fills_a_new_store() {
    let sandbox = filled();
    let export = sandbox.ok("export");
    let records = export.lines().map(|line| Record::from_json(line.as_bytes()).unwrap());
    let winners = Vec::from_iter(records.map(|record| (record.key().into_owned(), record.hash())));
    assert!(winners.is_sorted());
    assert_eq!(Value::from_iter(winners.iter().map(|(k, v)| (k, json!(v)))), expected("winners"));
    assert_eq!(sandbox.json("export file"), json!({"exported": winners.len()}));
    assert_eq!(sandbox.read("file"), export.as_bytes());

    let blob = expected("blob");
    let [account, name] = ["account_id", "object_id"].map(|name| blob[name].as_str().unwrap());
    for backend in PERSISTENT_BACKENDS {
        let counts = sandbox.json(&format!("--data {backend} --backend {backend} import file"));
        let all = winners.len();
        assert_eq!(
            counts,
            json!({"read": all, "stored": all, "unchanged": 0, "pending": 0, "rejected": 0})
        );
        assert_is_expected(&sandbox.json(&format!("checkpoint --data {backend}")));
        let content = sandbox.run(&format!("blob get {account}/{name} --data {backend}")).ok();
        assert_eq!(json!(Hash::of(content.stdout)), blob["content_sha256"]);
    }
    assert_eq!(sandbox.json("import file")["unchanged"], winners.len());
}

#[test]
fn import_reads_files_as_people_save_them() {
    let lines = Vec::from_iter(RECORDS.lines());
    let records = lines.iter().map(|line| serde_json::from_str(line).unwrap());
    let utf16 = format!("\u{feff}{RECORDS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 9] = [
        RECORDS.replace('\n', "\r\n").into(),
        format!("\u{feff}{RECORDS}").into(),
        format!("\n \n{}", lines.join("\n\n\t\r\n")).into(),
        RECORDS.trim_end().into(),
        format!("[{}]", lines.join(",")).into(),
        serde_json::to_vec_pretty(&Value::Array(records.collect())).unwrap(),
        RECORDS.replace("\"PubKey\"", "\"pubkey\"").replace("\"Seq\"", "\"SEQ\"").into(),
        RECORDS.lines().map(pretty).collect::<String>().replace('\n', "\r\n").into(),
        utf16,
    ];
    for form in forms {
        let import = Sandbox::new().pipe(form, "import - --backend memory --checkpoint --json");
        assert_is_expected(&import.ok().json()["checkpoint"]);
    }
}

#[test]
fn bad_records_are_named_by_line_and_the_good_ones_are_stored() {
    let sandbox = Sandbox::new();
    let forged = RECORDS.lines().next().unwrap().replace("\"Seq\":", "\"Seq\":9");
    let overlong = "x".repeat(1 << 20);
    let input = format!("not json\n\n{forged}\n{overlong}\n{RECORDS}{{\"Key\":");
    let import = sandbox.pipe(input, "import - --json");
    let last = RECORDS.lines().count() + 5;
    import.says(1, "line 1: invalid dkvs record: bad JSON");
    import.says(1, "line 3: invalid dkvs signature").says(1, "line 4: dkvs record too large");
    import.says(1, &format!("line {last}: invalid dkvs record"));
    assert_eq!(import.json()["rejected"], 4);
    assert_is_expected(&sandbox.json("checkpoint"));
}

#[test]
fn a_bad_record_in_a_one_line_array_is_named_by_its_place() {
    let input = format!("[{}, 7]", RECORDS.lines().next().unwrap());
    let import = Sandbox::new().pipe(input, "import -");
    assert!(import.says(1, "line 1, record 2: ").text().starts_with("read 2: 1 stored"));
}

#[test]
fn bad_json_is_placed_in_the_file_and_spares_the_next_record() {
    let good = RECORDS.lines().next().unwrap();
    let input =
        format!("\n{{\"Seq\":x}}\n{{\n  \"Seq\": x\n}}\n{{\n  \"Seq\": 1,\n{good}\n{{}}\r{{}}");
    let import = Sandbox::new().pipe(input, "import -");
    for (line, fault) in [
        (2, "expected value, at its byte 8"),
        (3, "expected value, on line 4"),
        (6, "it is missing or cut short"),
        (9, "more text follows it at its byte 4, where a line feed should"),
    ] {
        import.says(1, &format!("line {line}: invalid dkvs record: bad JSON: {fault}\n"));
    }
    assert!(import.text().starts_with("read 5: 1 stored"));
}

#[test]
fn a_file_for_another_command_is_told_which_and_changes_nothing() {
    let (source, sandbox) = (filled(), Sandbox::new());
    let snapshot = source.ok("snapshot export");
    let reply = format!(r#"{{"code":0,"msg":"ok","data":{snapshot}}}"#);
    for form in [&snapshot, &pretty(&snapshot), &reply] {
        let import = sandbox.pipe(form, "import -");
        import.says(1, "`sealkv snapshot import`").says(1, "1 of 1 records");
        let _ = sandbox.pipe(form, "snapshot import - --data other").ok();
    }
    assert_is_expected(&sandbox.json("checkpoint --data other"));
    sandbox.pipe(source.run("backup -").ok().stdout, "import -").says(1, "`sealkv restore`");
    for records in [RECORDS, "[]"] {
        sandbox.pipe(records, "snapshot import -").says(1, "`sealkv import`");
    }
    assert_eq!(sandbox.ok("export"), "");
}

#[test]
fn an_empty_input_gets_a_warning() {
    let import = Sandbox::new().pipe("\n", "import - --json");
    assert_eq!(import.says(0, "warning: the input held no records").json()["read"], 0);
}

#[test]
fn an_input_that_cannot_be_opened_makes_no_store() {
    let sandbox = Sandbox::new();
    sandbox.run("import absent").says(2, "cannot read absent");
    sandbox.run("snapshot import .").says(2, "is a directory");
    assert!(!sandbox.data().exists());
}

#[test]
fn a_snapshot_carries_a_store_through_a_file_or_a_pipe() {
    let sandbox = filled();
    assert_is_expected(&sandbox.json("snapshot export file"));
    let applied = sandbox.json("snapshot import file --data a");
    assert_eq!(applied, json!({"applied": expected("checkpoint")["active_record_count"]}));
    let snapshot = sandbox.ok("snapshot export --data a");
    let _ = sandbox.pipe(snapshot, "snapshot import - --data b --backend sled").ok();
    assert_is_expected(&sandbox.json("checkpoint --data b"));
    assert_eq!(sandbox.ok("checkpoint --data b"), sandbox.ok("checkpoint"));
}

#[test]
fn a_snapshot_that_lacks_a_record_or_its_end_changes_nothing() {
    let snapshot = filled().ok("snapshot export");
    let mut lines = Vec::from_iter(snapshot.lines());
    lines.remove(100);
    let sandbox = Sandbox::new();
    sandbox.pipe(lines.join("\n"), "snapshot import -").says(1, "invalid dkvs snapshot");
    sandbox.pipe(lines[..50].join("\n"), "snapshot import -").says(1, "invalid dkvs snapshot");
    sandbox.pipe("", "snapshot import -").says(1, "it is empty");
    let typo = snapshot.replacen(r#""height":0"#, r#""height":"0""#, 1);
    sandbox.pipe(typo, "snapshot import -").says(1, r#"the checkpoint: invalid type: string "0""#);
    assert_eq!(sandbox.ok("export"), "");
}
