//! The library's reads against bare redb on a copy of the same file.

use std::{hint::black_box, time::Duration};

use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use sealkv::{Key, Prefix, Store};

use crate::{data::Series, process::thread_cpu, report::Report, support::Author};

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("dkvs.records");
/// The backend's share of the default memory budget.
const CACHE_BYTES: usize = (56 << 20) / 5;
const ROUNDS: usize = 5;
const GETS: usize = 50_000;
const LISTS: usize = 3000;
const PAGE: usize = 100;

pub fn reads(report: &mut Report) {
    let series = Series::MILLION;
    let (own, copy) = (series.store(), series.store());
    let store = Store::open(own.path()).unwrap();
    let bare = redb::Database::builder()
        .set_cache_size(CACHE_BYTES)
        .open(copy.path().join("data.redb"))
        .unwrap();
    let authors: Vec<_> = (0..series.signers).map(Author::new).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let numbers = (0..GETS).map(|_| rng.usize(..series.count));
    let keys: Vec<_> = numbers.map(|number| authors[number % series.signers].key(number)).collect();

    // One transaction serves all the bare reads, which is redb at its fastest.
    let table = bare.begin_read().unwrap().open_table(RECORDS).unwrap();
    compare(
        report,
        "get",
        &keys,
        |key| store.get(key).unwrap().iter().count(),
        |key| {
            table
                .get(key.as_ref())
                .unwrap()
                .map(|row| black_box(row.value().to_vec()))
                .iter()
                .count()
        },
    );
    let everything = Prefix::new("/personal").unwrap();
    compare(
        report,
        "list of 100",
        &keys[..LISTS],
        |key| store.list(&everything, Some(key.as_str()), PAGE).unwrap().len(),
        |key| {
            let rows = table.range(key.as_ref()..).unwrap().skip(1).take(PAGE).map(Result::unwrap);
            let page = rows.map(|(key, row)| [key.value(), row.value()].concat());
            black_box(Vec::from_iter(page)).len()
        },
    );
}

/// Both ways return how many records they found.
fn compare(
    report: &mut Report,
    name: &str,
    keys: &[Key],
    own: impl Fn(&Key) -> usize,
    bare: impl Fn(&Key) -> usize,
) {
    let (mut best, mut found) = ([Duration::MAX; 2], [0; 2]);
    for _ in 0..ROUNDS {
        best[0] = best[0].min(thread_cpu(|| found[0] = keys.iter().map(&own).sum()));
        best[1] = best[1].min(thread_cpu(|| found[1] = keys.iter().map(&bare).sum()));
        assert!(found[0] == found[1] && found[0] >= keys.len());
    }
    report.micros(format!("{name}: sealkv"), best[0] / keys.len() as u32);
    report.micros(format!("{name}: bare redb"), best[1] / keys.len() as u32);
    report.ratio(format!("{name}: speed against bare redb"), best[1], best[0]).at_least(0.8);
}
