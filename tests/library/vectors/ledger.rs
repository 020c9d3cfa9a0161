//! The ledger's keys, values, roots and vesting.

use std::{fmt::Debug, io, str::FromStr, sync::Arc};

use sealkv::{
    backend::{Batch, Durability},
    ledger::{self, Account, Ledger, VestingSchedule, column, records::*},
};
use sealkv_testkit::backends::BACKENDS;
use serde::Serialize;
use serde_json::{Value, ser::Formatter};

use super::support::{Vector, load};

fn number<T: FromStr<Err: Debug>>(value: &Value) -> T {
    value.text().parse().unwrap()
}

fn account(case: &Value) -> Account {
    Account { balance: number(&case["balance"]), nonce: number(&case["nonce"]) }
}

fn schedule(case: &Value) -> VestingSchedule {
    let fields = &case["schedule"];
    VestingSchedule {
        address: fields["address"].bytes(),
        schedule_id: number(&fields["schedule_id"]),
        amount: number(&fields["amount"]),
        start_time: number(&fields["start_time"]),
        duration: number(&fields["duration"]),
        cliff: number(&fields["cliff"]),
        vesting_type: fields["vesting_type"].to(),
        vested_amount: number(&fields["vested_amount"]),
        released_amount: number(&fields["released_amount"]),
    }
}

fn fresh() -> Ledger {
    Ledger::open(Arc::new(sealkv_memory::Memory::new())).unwrap()
}

/// Writes wide integers as strings, as the vectors do.
struct Quoted;

impl Formatter for Quoted {
    fn write_u64<W: ?Sized + io::Write>(&mut self, to: &mut W, value: u64) -> io::Result<()> {
        write!(to, "\"{value}\"")
    }

    fn write_u128<W: ?Sized + io::Write>(&mut self, to: &mut W, value: u128) -> io::Result<()> {
        write!(to, "\"{value}\"")
    }
}

/// Equality, but for bytes, which the vectors give in hex.
fn same(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Array(_), Value::String(_)) => found.to::<Vec<u8>>() == expected.bytes(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().len() == b.len() && a.iter().all(|(name, a)| same(a, &b[name]))
        }
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        _ => found == expected,
    }
}

/// The fields that a case's bytes decode to, and the bytes that those encode to.
fn recode(case: &Value) -> Option<(Value, Vec<u8>)> {
    fn through<T: ledger::Value + Serialize>(bytes: &[u8]) -> Option<(Value, Vec<u8>)> {
        let (record, mut json) = (T::decode(bytes).ok()?, Vec::new());
        record.serialize(&mut serde_json::Serializer::with_formatter(&mut json, Quoted)).unwrap();
        Some((serde_json::from_slice(&json).unwrap(), record.encode().unwrap()))
    }
    macro_rules! by_type {
        ($($type:ident)+) => {
            match case["type"].text() {
                $(stringify!($type) => through::<$type>(&case["hex"].bytes()),)+
                other => panic!("unknown type {other}"),
            }
        };
    }
    by_type!(Block Transaction Receipt ContractInfo Proposal OracleData TreasuryState
        VestingSchedule RewardBalance FeeMetrics NodeActivity Monolith PouScore)
}

#[test]
fn block_keys() {
    for case in load("ledger/keys.json")["heights"].cases() {
        assert_eq!(column::BLOCKS.key(&number(&case["height"])), case["hex"].bytes());
    }
}

#[test]
fn accounts() {
    use ledger::Value as _;
    let vectors = load("ledger/accounts.json");
    for case in vectors["encode"].cases() {
        assert_eq!(account(case).encode().unwrap(), case["hex"].bytes());
        assert_eq!(account(case).is_empty(), case["empty"]);
    }
    for case in vectors["decode"].cases() {
        let expected = (case["error"] != true).then(|| account(case));
        assert_eq!(Account::decode(&case["hex"].bytes()).ok(), expected, "{case}");
    }
}

#[test]
fn values() {
    let vectors = load("ledger/values.json");
    for case in vectors["encode"].cases() {
        let (fields, bytes) = recode(case).unwrap();
        assert!(same(&fields, &case["value"]), "{fields} for {case}");
        assert_eq!(bytes, case["hex"].bytes());
    }
    for case in vectors["decode"].cases() {
        let expected = (case["error"] != true).then(|| case["reencoded"].bytes());
        assert_eq!(recode(case).map(|(_, bytes)| bytes), expected, "{case}");
    }
}

#[test]
fn roots_on_every_backend() {
    for &kind in BACKENDS {
        let (directory, mut options) = (tempfile::tempdir().unwrap(), sealkv::Options::default());
        options.backend = Some(kind);
        let (_, ledger) = options.open_with_ledger(&directory, Default::default()).unwrap();
        for case in load("ledger/state_roots.json")["cases"].cases() {
            replace_contents(&ledger, &case["columns"]);
            let view = ledger.view().unwrap();
            let roots = [
                ("state_root", view.state_root()),
                ("balance_root", view.balance_root()),
                ("database_root", view.database_root()),
            ];
            for (name, root) in roots {
                if case["error"] == true {
                    assert!(matches!(root, Err(ledger::Error::Corrupt { .. })), "{case}");
                } else if name == "state_root" || case.get(name).is_some() {
                    assert_eq!(hex::encode(root.unwrap()), case[name], "{kind} {}", case["name"]);
                }
            }
        }
    }
}

/// Writes below the ledger's checks, which the damaged cases would not pass.
fn replace_contents(ledger: &Ledger, columns: &Value) {
    let mut batch = Batch::new();
    for name in column::ALL {
        for (key, _) in ledger.get_cf_prefix(name, b"").unwrap() {
            batch.delete(&format!("ledger.{name}"), key);
        }
    }
    for (name, pairs) in columns.as_object().unwrap() {
        for pair in pairs.items() {
            batch.put(&format!("ledger.{name}"), pair[0].bytes(), pair[1].bytes());
        }
    }
    ledger.backend().commit(batch, Durability::Deferred).unwrap();
}

#[test]
fn vesting() {
    let vectors = load("ledger/vesting.json");
    for case in vectors["amounts"].cases() {
        let schedule = schedule(case);
        for point in case["points"].cases() {
            let now = number(&point["time"]);
            let found = [schedule.vested(now), schedule.releasable(now), schedule.locked(now)];
            let expected = ["vested", "releasable", "locked"].map(|n| number::<u128>(&point[n]));
            assert_eq!(found, expected, "{schedule:?} at {now}");
            assert_eq!(schedule.is_completed(now), point["completed"]);
        }
    }
    for case in vectors["validation"].cases() {
        assert_eq!(fresh().create_vesting(&schedule(case)).is_ok(), case["valid"], "{case}");
    }
    for case in vectors["claims"].cases() {
        let (ledger, schedule) = (fresh(), schedule(case));
        let id = schedule.schedule_id;
        ledger.create_vesting(&schedule).unwrap();
        for step in case["steps"].cases() {
            let paid = ledger.claim(id, number(&step["time"])).unwrap();
            assert_eq!(paid, number::<u128>(&step["paid"]));
            let released = ledger.get(column::VESTING, &id).unwrap().unwrap().released_amount;
            assert_eq!(released, number::<u128>(&step["released_amount"]));
        }
    }
}
