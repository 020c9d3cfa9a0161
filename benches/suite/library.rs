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

/// Asks for the records under `prefix` whose keys follow `after`.
struct ListQuery<'a> {
    prefix: Prefix,
    after: &'a Key,
}

type Table = redb::ReadOnlyTable<&'static [u8], &'static [u8]>;

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("dkvs.records");
/// The backend's share of the default memory budget.
const CACHE_BYTES: usize = (52 << 20) / 5;
const ROUNDS: usize = 5;
const GETS: usize = 50_000;
const LISTS: usize = 3000;
const LIST_LIMIT: usize = 100;

pub fn reads(report: &mut Report) {
    let series = Series::MILLION;
    let own = series.store();
    let copy = series.store();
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
    let view = store.view().unwrap();
    let table = open();
    let own_get = |key: &Key| store.get(key).unwrap().iter().count();
    compare(report, "get", &keys, own_get, |key| get(&open(), key));
    let own_get = |key: &Key| view.get(key).unwrap().iter().count();
    compare(report, "get in one view", &keys, own_get, |key| get(&table, key));
    let queries: Vec<_> = keys[..LISTS]
        .iter()
        .map(|key| ListQuery { prefix: key.collection().unwrap(), after: key })
        .collect();
    let own_list = |ListQuery { prefix, after }: &ListQuery<'_>| {
        store.list(prefix, Some(after.as_str()), LIST_LIMIT).unwrap().len()
    };
    compare(report, "list of 100", &queries, own_list, |query| list(&open(), query));
}

fn get(table: &Table, key: &Key) -> usize {
    table.get(key.as_ref()).unwrap().map(|row| black_box(row.value().to_vec())).iter().count()
}

fn list(table: &Table, ListQuery { prefix, after }: &ListQuery<'_>) -> usize {
    // `0` comes right after `/` in ASCII, so this is the first key past the prefix.
    let end = format!("{prefix}0");
    let rows = table
        .range(after.as_ref()..end.as_bytes())
        .unwrap()
        .skip(1)
        .take(LIST_LIMIT)
        .map(Result::unwrap);
    black_box(Vec::from_iter(rows.map(|(key, row)| [key.value(), row.value()].concat()))).len()
}

/// Times `own` and `bare` on all inputs, and reports the best round of each. Both return how many
/// records they found, which must agree.
fn compare<T>(
    report: &mut Report,
    name: &str,
    inputs: &[T],
    own: impl Fn(&T) -> usize,
    bare: impl Fn(&T) -> usize,
) {
    let mut own_best = Duration::MAX;
    let mut bare_best = Duration::MAX;
    for _ in 0..ROUNDS {
        let mut own_found: usize = 0;
        let own_cpu = thread_cpu(|| own_found = inputs.iter().map(&own).sum());
        let mut bare_found: usize = 0;
        let bare_cpu = thread_cpu(|| bare_found = inputs.iter().map(&bare).sum());
        assert!(own_found == bare_found && own_found >= inputs.len());
        own_best = own_best.min(own_cpu);
        bare_best = bare_best.min(bare_cpu);
    }
    report.micros(format!("{name}: sealkv"), own_best / inputs.len() as u32);
    report.micros(format!("{name}: bare redb"), bare_best / inputs.len() as u32);
    report.ratio(format!("{name}: speed against bare redb"), bare_best, own_best).at_least(0.8);
}
