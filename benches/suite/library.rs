//! The library's reads against bare redb on a copy of the same file.

use std::{hint::black_box, time::Duration};

use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use sealkv::{Key, Prefix, Store};
use sealkv_testkit::bench::Author;

use crate::{
    data::{Series, warm},
    process::thread_cpu,
    report::Report,
};

/// A prefix, and the key after which to list it.
type Page<'a> = (Prefix, &'a Key);
type Table = redb::ReadOnlyTable<&'static [u8], &'static [u8]>;

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("dkvs.records");
/// The backend's share of the default memory budget.
const CACHE_BYTES: usize = (52 << 20) / 5;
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

    for directory in [&own, &copy] {
        warm(&directory.path().join("data.redb"));
    }
    let open = || bare.begin_read().unwrap().open_table(RECORDS).unwrap();
    let (view, table) = (store.view().unwrap(), open());
    let own_get = |key: &Key| store.get(key).unwrap().iter().count();
    compare(report, "get", &keys, own_get, |key| get(&open(), key));
    let own_get = |key: &Key| view.get(key).unwrap().iter().count();
    compare(report, "get in one view", &keys, own_get, |key| get(&table, key));
    let pages: Vec<_> = keys[..LISTS].iter().map(|key| (key.collection().unwrap(), key)).collect();
    let own_list =
        |(prefix, after): &Page<'_>| store.list(prefix, Some(after.as_str()), PAGE).unwrap().len();
    compare(report, "list of 100", &pages, own_list, |page| list(&open(), page));
}

fn get(table: &Table, key: &Key) -> usize {
    table.get(key.as_ref()).unwrap().map(|row| black_box(row.value().to_vec())).iter().count()
}

fn list(table: &Table, (prefix, after): &Page<'_>) -> usize {
    // The digit follows the slash in ASCII.
    let end = format!("{prefix}0");
    let rows =
        table.range(after.as_ref()..end.as_bytes()).unwrap().skip(1).take(PAGE).map(Result::unwrap);
    black_box(Vec::from_iter(rows.map(|(key, row)| [key.value(), row.value()].concat()))).len()
}

/// Both ways return how many records they found.
fn compare<T>(
    report: &mut Report,
    name: &str,
    keys: &[T],
    own: impl Fn(&T) -> usize,
    bare: impl Fn(&T) -> usize,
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
