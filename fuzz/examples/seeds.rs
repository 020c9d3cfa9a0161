//! Writes the first inputs of the named targets into `corpus/`, from the project's vectors.

// The library has coverage counters, which need libFuzzer to link.
use libfuzzer_sys as _;

use std::{env, fs, time::Duration};

use sealkv::{
    Draft, Key, Record, Store,
    record::{BlobLimits, Hash},
    store::{Batch, Expected},
};
use sealkv_fuzz::{
    ADMIN_TOKEN, ALICE, BOB, Input, START, cases, from_hex, numbered,
    private::{AUTHORS, DIRECTORY, Rig, SCENARIOS, b64u},
    store_of, vector_text, vectors,
};
use serde_json::{Value, json};

type Seeds = Vec<Vec<u8>>;

fn main() {
    for target in env::args().skip(1) {
        let folder = format!("{}/corpus/{target}", env!("CARGO_MANIFEST_DIR"));
        fs::create_dir_all(&folder).unwrap();
        for seed in seeds(&target) {
            fs::write(format!("{folder}/{:.40}", Hash::of(&seed)), seed).unwrap();
        }
    }
}

fn seeds(target: &str) -> Seeds {
    match target {
        "backup" => backups(),
        "buffer" => buffer_scripts(),
        "cursor" => cursors(),
        "fee_proof" => hex("dkvs/fee_proofs.json", &["encoded"]),
        "frame" => frames(),
        "http" => requests(),
        "import" => imports(),
        "key" => keys(),
        "ledger" => [
            hex("ledger/values.json", &["hex"]),
            hex("ledger/accounts.json", &["hex"]),
            schedules(),
        ]
        .concat(),
        "manifest" => manifests(),
        "peer" => peer_scripts(),
        "private_format" => private_values(),
        "proof" => proofs(),
        "record" => records(),
        "sealed" => sealed_values(),
        "station" => station_scripts(),
        // Any bytes are a script.
        "store" => hex("dkvs/records.json", &["signature"]),
        "verify" => signatures(),
        _ => panic!("there is no target {target}"),
    }
}

/// The members with one of these names, at any depth of a file.
fn members(file: &str, names: &[&str]) -> Vec<Value> {
    let (mut found, mut unread) = (Vec::new(), vec![vectors(file)]);
    while let Some(value) = unread.pop() {
        found.extend(names.iter().filter_map(|name| value.get(name)).cloned());
        match value {
            Value::Array(items) => unread.extend(items),
            Value::Object(members) => unread.extend(members.into_values()),
            _ => {}
        }
    }
    assert!(!found.is_empty(), "{file} has no {names:?}");
    found
}

fn hex(file: &str, names: &[&str]) -> Seeds {
    members(file, names).iter().map(from_hex).collect()
}

/// Strings as they are, and other values as JSON.
fn texts(file: &str, names: &[&str]) -> Seeds {
    members(file, names).iter().map(|value| text(value).into()).collect()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn records() -> Seeds {
    let files = ["dkvs/records.json", "dkvs/signatures.json", "dkvs/validation.json"];
    let encoded = files.map(|file| hex(file, &["encoded"])).concat();
    [encoded, texts("dkvs/records.json", &["rest_json"])].concat()
}

fn keys() -> Seeds {
    let file = vectors("dkvs/keys.json");
    let probe = text(&file["filter_probe_keys"][0]);
    let filter =
        |it: &Value| format!("{}:{}\n{probe}", text(&it["type"]), text(&it["target"])).into();
    let filters = cases(&file["filters"]).into_iter().map(filter).collect();
    [filters, texts("dkvs/keys.json", &["key", "prefix", "name"])].concat()
}

fn manifests() -> Seeds {
    let file = vectors("dkvs/manifests.json");
    let blob = |it: &Value| {
        [text(&it["manifest_value"]).into(), vec![0], from_hex(&it["content"])].concat()
    };
    [
        cases(&file["blobs"]).into_iter().map(blob).collect(),
        texts("dkvs/manifests.json", &["value"]),
    ]
    .concat()
}

fn frames() -> Seeds {
    let mirror = hex("dkvs/mirror.json", &["request_frame", "response_frame"]);
    [hex("dkvs/frames.json", &["frame"]), mirror, hex("merkle.json", &["request", "reply"])]
        .concat()
}

fn proofs() -> Seeds {
    let file = vectors("merkle.json");
    let decode = |hex| Record::decode(&from_hex(hex)).unwrap();
    let tree = store_of(cases(&file["records"]).into_iter().map(decode)).tree().unwrap();
    let mut seeds = texts("merkle.json", &["signed_root"]);
    for (key, proof) in
        members("merkle.json", &["proofs"]).iter().flat_map(Value::as_object).flatten()
    {
        let own = tree.prove(&key.parse().unwrap()).unwrap();
        seeds.extend([
            key.clone().into(),
            from_hex(proof),
            own.to_bytes(),
            json!(own).to_string().into(),
        ]);
    }
    seeds
}

/// The vectors' schedules in their stored form.
fn schedules() -> Seeds {
    let stored = |it: &Value| {
        let number = |name: &str, bytes: usize| {
            text(&it[name]).parse::<u128>().unwrap().to_le_bytes()[..bytes].to_vec()
        };
        let (address, kind) = (
            from_hex(&it["address"]),
            ["Linear", "Cliff", "Staged"].iter().position(|kind| it["vesting_type"] == *kind),
        );
        [
            (address.len() as u64).to_le_bytes().into(),
            address,
            number("schedule_id", 8),
            number("amount", 16),
            ["start_time", "duration", "cliff"].map(|name| number(name, 8)).concat(),
            (kind.unwrap() as u32).to_le_bytes().into(),
            ["vested_amount", "released_amount"].map(|name| number(name, 16)).concat(),
        ]
        .concat()
    };
    members("ledger/vesting.json", &["schedule"]).iter().map(stored).collect()
}

/// A few of the records to import, and the parts of a blob among them.
fn samples() -> [Vec<Record>; 2] {
    let lines = vector_text("dkvs/records.jsonl");
    let all = lines.lines().map(|line| Record::from_json(line.as_bytes()).unwrap());
    let (mut blob, plain): (Vec<_>, Vec<_>) = all.partition(|it| it.key().starts_with("/blob/"));
    blob.sort_by_key(|part| !part.key().ends_with("/manifest"));
    [plain[..3].into(), blob]
}

fn snapshot(store: &Store) -> Vec<u8> {
    let mut snapshot = Vec::new();
    store.view().unwrap().export_snapshot(&mut snapshot).unwrap();
    snapshot
}

fn imports() -> Seeds {
    let mut seeds = vec![snapshot(&store_of([]))];
    for records in samples() {
        let lines =
            String::from_iter(records.iter().map(|record| format!("{}\r\n", json!(record))));
        let wide = format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        seeds.extend([
            lines.into(),
            wide,
            format!("{:#}\n", json!(records[0])).into(),
            json!(records).to_string().into(),
            snapshot(&store_of(records)),
        ]);
    }
    [seeds, texts("dkvs/records.json", &["rest_json"])].concat()
}

/// The items of backups, without their frames.
fn backups() -> Seeds {
    let blob = Draft::new(&Key::blob(ALICE.account_id(), "b").unwrap(), "content");
    let parts = blob
        .ttl(Duration::from_secs(9))
        .sign_blob(&ALICE, 1, START, &BlobLimits::default())
        .unwrap();
    let own = |count| Vec::from_iter((0..count).map(|number| numbered(number, 1, number == 1)));
    let [plain, _] = samples();
    let backup = |records| {
        let (store, mut file) = (store_of(records), Vec::new());
        // An import folds the change log into the indexes.
        store.import(&[][..], |_| ()).unwrap();
        store.put(numbered(4, 2, false)).unwrap();
        store.backup(&mut file).unwrap();
        file[22..file.len() - 68].to_vec()
    };
    [own(0), own(2), own(35), plain, parts[..1].into(), parts].map(backup).into()
}

/// Any bytes are a script, and a few hundred random ones lead through runs, merges and crashes.
///
/// They seldom use a column as a queue, which makes scans skip its deleted rows. So every fourth
/// script begins that way.
fn buffer_scripts() -> Seeds {
    let queue = [
        &[0, 3, 0, 0, 0, 0, 0, 0, 0][..], // The disk has room, and a table has 8 KiB.
        &[0, 0, 0, 0, 0, 6, 0, 64, 0],    // Put the first 60 keys.
        &[23],                            // Keep a snapshot.
        &[0, 0, 0, 0, 0, 5, 0, 0],        // Delete the first 20.
        &[16, 5, 0, 0, 0, 0, 0, 255],     // Scan the column.
    ]
    .concat();
    let script = |number: usize| {
        let mut random = vec![0; 100 + 10 * number];
        fastrand::Rng::with_seed(number as u64).fill(&mut random);
        if number.is_multiple_of(4) { [&queue[..], &random].concat() } else { random }
    };
    (0..64).map(script).collect()
}

fn cursors() -> Seeds {
    let (record, rig) = (numbered(5, 1, false), Rig::on(&DIRECTORY));
    let (key, store) = (record.key(), store_of([numbered(0, 1, false)]));
    let frame = rig.station.intents(&AUTHORS[0].caller(), None, 1).unwrap().unwrap();
    let numbers =
        |numbers: [u64; 3]| [&b"n"[..], numbers.map(u64::to_be_bytes).as_flattened()].concat();
    let texts = [
        format!("w{}", store.view().unwrap().cursor().unwrap()),
        "w0000000000000007-3-00000000".into(),
        format!("l{key}"),
        format!("s\0{key}"),
        format!("s\u{1}{key}"),
        format!("c{}", frame.cursor),
        format!("p{}", b64u("ak.account")),
    ];
    [texts.map(Vec::from).into(), vec![numbers([1, 0, 0]), numbers([3, 1, 1])]].concat()
}

/// A request for each route that the OpenAPI file describes.
fn requests() -> Seeds {
    let routes: Value = serde_json::from_str(include_str!("../../docs/openapi.json")).unwrap();
    let ([records, _], key) = (samples(), numbered(1, 1, false).key().into_owned());
    let (folder, mut seeds) = (&key[..key.len() - 4], Seeds::new());
    let query = format!("key={key}&prefix={folder}&path={folder}&after=/&start=1&limit=2&roots=1");
    for (path, methods) in routes["paths"].as_object().unwrap() {
        let body = match path.rsplit('/').next().unwrap() {
            "tombstone" => json!(numbered(2, 1, true)),
            "snapshot" => serde_json::from_slice(&snapshot(&store_of(records.clone()))).unwrap(),
            "subscriptions" => json!({ "type": "prefix", "target": folder }),
            "batch" => json!(Batch::new().with(records[1].clone(), Expected::Absent)),
            "import" => json!({ "records": records }),
            "transferred" => json!({ "names": ["a.btc"] }),
            "private" => json!({ "order": "init", "station_id": SCENARIOS["host"]["station_id"] }),
            _ => json!(records[0]),
        }
        .to_string();
        for method in ["GET", "POST", "PUT", "DELETE"] {
            if methods.get(method.to_lowercase()).is_none() {
                continue;
            }
            let token = if path.starts_with("/admin") { ADMIN_TOKEN } else { "none" };
            let rest = format!("HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n");
            let (head, length) = (format!("{method} {path} {rest}"), body.len());
            seeds.extend(if method == "GET" {
                [
                    format!("GET {path}?{query} {rest}\r\n"),
                    format!("HEAD {path}?hash={} {rest}\r\nOPTIONS {path} {rest}Origin: https://wallet.example\r\n\r\n", Hash::default()),
                ]
            } else {
                [
                    format!("{head}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"),
                    format!("{head}Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n{length:x}\r\n{body}\r\n0\r\n\r\n"),
                ]
            }.map(Vec::from));
        }
    }
    seeds
}

fn private_values() -> Seeds {
    let names = ["event", "key", "public_key_did", "binding_utf8"];
    let odd = texts("private-events/scenarios.json", &["raw_body", "hpke_key"]);
    let pair = r#"[{"é":[1,-1,null],"\ud83d\ude00":true,"\uff5e":"\n"},{"é":[1,-1]}]"#.into();
    [texts("private-events/examples.json", &names), odd, vec![pair]].concat()
}

fn station_scripts() -> Seeds {
    let mut seeds = Seeds::new();
    for scenario in cases(&SCENARIOS["scenarios"]) {
        let steps = cases(&scenario["steps"]).into_iter();
        let events = steps.filter_map(|step| scenario["events"].get(step["event"].as_str()?));
        seeds.push(String::from_iter(events.take(3).map(|event| format!("{event}\n"))).into());
    }
    let (url, key) = ("https://station.example/_arkret/self", AUTHORS[0].secret.public_key());
    let now: sealkv::private::Time =
        text(&SCENARIOS["scenarios"][0]["steps"][0]["now"]).parse().unwrap();
    let header = json!({ "typ": "dpop+jwt", "alg": "Ed25519",
        "jwk": { "kty": "OKP", "crv": "Ed25519", "x": b64u(key.as_bytes()) } });
    let claims = json!({ "jti": "1", "htm": "GET", "htu": format!("{url}/account_data"),
        "iat": now.unix_ms() / 1000, "ath": "$ath" });
    seeds.push(format!("D{header}\t{claims}\n+1\n").into());
    for path in ["account_data/a%2Eb", "read-cursors?realm_id=a&after=", "account/subscribe"] {
        seeds.push([&seeds[0], format!("+99999\nGET {url}/{path}").as_bytes()].concat());
    }
    seeds
}

/// Each role with each beginning, and then a frame of the vectors or an altered message.
fn peer_scripts() -> Seeds {
    let script = |(number, frame): (u8, Vec<u8>)| {
        let setup = [number, number / 4, number / 2, 1 + number % 2];
        let action = if number % 3 == 0 { [6, 1] } else { [1, number / 8] };
        [&setup[..], &[0, 0, 9, 1, number, 2, 1, 10, 0, 3], &action, &Input::encode_field(&frame)]
            .concat()
    };
    (0..).zip(frames().into_iter().step_by(2)).map(script).collect()
}

fn signatures() -> Seeds {
    let script = |encoded: &Vec<u8>| {
        let record = Record::decode(encoded).ok()?;
        let fields = record.fields();
        let claim = [fields.pubkey, fields.signature].map(Input::encode_field).concat();
        Some([&[0, 0], &claim[..], fields.signing_hash().as_ref(), &[6, 5, 2, 9, 0]].concat())
    };
    let claims = hex("dkvs/signatures.json", &["encoded"]).iter().filter_map(script).collect();
    [claims, hex("dkvs/records.json", &["signing_hash"])].concat()
}

fn sealed_values() -> Seeds {
    let key = Key::personal(ALICE.account_id(), "a").unwrap();
    let draft = Draft::new(&key, "the code is 4711").sealed_for(BOB.public_key());
    let record = draft.sign(&ALICE, 1, START).unwrap();
    let piece = record.value().strip_prefix(b"sealed\0").unwrap();
    vec![b"rtext".into(), [b"v", piece, piece].concat(), [&b"t\0\x05"[..], &[1; 32]].concat()]
}
