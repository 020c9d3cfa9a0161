//! The files that the binary reads.

use sealkv::{
    backend::{Batch, Durability},
    record::Hash,
    store::verify_backup,
};
use sealkv_testkit::{process::Finished, sandbox::Sandbox};

use super::{assert_limit, padded};

fn outcome(finished: Finished) -> Result<(), String> {
    if finished.status == Some(0) { Ok(()) } else { Err(finished.stderr) }
}

/// A sandbox with one record, and that record's JSON.
fn with_record() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.ok("put a v");
    let json = sandbox.ok("export").trim().into();
    (sandbox, json)
}

#[test]
fn a_record_may_have_128_kib_of_json_in_every_form() {
    let (sandbox, record) = with_record();
    let snapshot = sandbox.ok("snapshot export");
    for (command, frame, opening) in [
        ("import -", "@\n", "{"),
        ("import -", "@", "{\n"),
        ("import -", "[@]", "{"),
        ("snapshot import -", &snapshot.replace(&format!("{record}\n"), "@"), "{"),
    ] {
        assert_limit(128 << 10, "over 128 KiB", |bytes| {
            let json = padded(opening, bytes - record.len() + 1) + &record[1..];
            outcome(sandbox.pipe(frame.replace('@', &json), command))
        });
    }
}

#[test]
fn a_small_file_may_have_its_size() {
    let (sandbox, _) = with_record();
    for command in ["init did:web:station.example", "add-account did:web:me.example"] {
        sandbox.ok(&format!("private {command}"));
    }
    sandbox.write("fact", sandbox.ok("private facts").lines().next().unwrap());
    sandbox.write("proof", sandbox.ok("prove a --sign"));
    sandbox.write("password", "");
    let chain = "[chain]\nurl = 'http://127.0.0.1:1'\nuser = 'u'\npassword_file = 'password'";
    sandbox.write("chain.toml", chain);
    for (file, limit, command) in [
        ("sealkv-data/writer.key", 4 << 10, "id"),
        ("sealkv-data/node.key", 4 << 10, "id"),
        ("sealkv-data/sealkv.json", 4 << 10, "id"),
        ("sealkv-data/device.json", 16 << 10, "private list"),
        ("fact", 8 << 10, "private record fact"),
        ("proof", 1 << 20, &format!("verify-proof proof --signed-by {}", sandbox.id("node_id"))),
        ("password", 1 << 20, "id --config chain.toml"),
    ] {
        let text = String::from_utf8(sandbox.read(file)).unwrap();
        assert_limit(limit, "over the limit", |bytes| {
            sandbox.write(file, padded(&text, bytes));
            outcome(sandbox.run(command))
        });
        // As Windows PowerShell saves text.
        let utf16 = format!("\u{feff}{text}\r\n");
        sandbox.write(file, Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)));
        sandbox.ok(command);
    }
}

#[test]
fn the_files_that_lead_to_a_node_may_have_their_sizes() {
    let sandbox = Sandbox::new();
    let _node = sandbox.serve("");
    for (file, limit, words) in
        [("admin.token", 4 << 10, "over the limit"), ("node.json", 32 << 10, "in use")]
    {
        let file = &format!("sealkv-data/{file}");
        let text = String::from_utf8(sandbox.read(file)).unwrap();
        assert_limit(limit, words, |bytes| {
            sandbox.write(file, padded(&text, bytes));
            outcome(sandbox.run("name transferred shop"))
        });
        sandbox.write(file, text);
    }
}

#[test]
fn nesting_in_a_proof_or_a_configuration_ends_at_its_depth() {
    let (sandbox, _) = with_record();
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let (proof, node) = (sandbox.ok("prove a --sign"), sandbox.id("node_id"));
    assert_limit(127, "recursion limit", |depth| {
        let proof = format!(r#"{{"more":{},{}"#, nested(depth - 1), &proof[1..]);
        outcome(sandbox.pipe(proof, &format!("verify-proof - --signed-by {node}")))
    });
    // No setting is that deep, so the parser's success shows as the next complaint.
    for (depth, words) in [(80, "unknown field"), (81, "recurs")] {
        sandbox.configure(&format!("more = {}", nested(depth)));
        sandbox.run("id").says(2, words);
    }
}

#[test]
fn check_lists_100_faults_of_a_column_and_counts_all() {
    for (faults, listed) in [(100, 100), (101, 100)] {
        let (sandbox, _) = with_record();
        let database =
            sealkv_testkit::backends::open_in(&sandbox.data(), sealkv::store::BackendKind::Redb);
        let mut batch = Batch::new();
        (0..faults).for_each(|id| batch.put("dkvs.names", format!("/name/{id}"), "garbage"));
        database.commit(batch, Durability::Synced).and_then(|()| database.close()).unwrap();
        let report = sandbox.run("check --dry-run --json").says(1, "damage was found").json();
        assert_eq!(report["faults"].as_array().unwrap().len(), listed);
        assert_eq!(report["damage"]["dkvs.names"], faults);
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn item(tag: u8, first: &[u8], second: &[u8]) -> Vec<u8> {
    [vec![tag], sized(first), sized(second)].concat()
}

/// Checks a backup whose frames have `frame_bytes`, and hold `items` between its label and its end.
fn verify(items: &[u8], frame_bytes: usize) -> sealkv::Result<()> {
    let items = [&item(b'l', &[1, 0, 0, 0], b"local"), items, &item(b'e', b"", b"")].concat();
    let (mut stream, mut digest) =
        (b"sealkv backup\n\x01\0\0\0".to_vec(), Hash::of("sealkv backup\n"));
    for frame in items.chunks(frame_bytes).chain([&[][..]]) {
        digest = Hash::of([digest.as_bytes(), frame].concat());
        stream.extend([&sized(frame)[..], digest.as_bytes()].concat());
    }
    verify_backup(&stream[..]).map(drop)
}

#[test]
fn a_backup_may_have_its_largest_frame_name_and_field() {
    let rows = [item(b'c', b"a", b""), item(b'r', b"key", &[0; 70_000])].concat();
    assert_limit(64 << 10, "a frame is too long", |bytes| verify(&rows, bytes));
    assert_limit(64, "malformed", |bytes| verify(&item(b'c', &vec![b'a'; bytes], b""), 100));
    // A length is judged before its bytes are read, so the quarter gibibyte need not be there.
    for (length, words) in [(256_u32 << 20, "ends within a row"), ((256 << 20) + 1, "over 256 MiB")]
    {
        let error = verify(&[&b"r"[..], &length.to_le_bytes()].concat(), 100).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
