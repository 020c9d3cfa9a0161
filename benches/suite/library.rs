//! The library's reads against bare redb on a copy of the same file.

use std::{hint::black_box, path::Path, time::Duration};

use redb::{ReadableDatabase, ReadableTable, TableDefinition};
use sealkv::{Key, Prefix, Store};
use sealkv_testkit::bench::Author;

use crate::{
    buffer::{self, CACHE_BYTES},
    data::{Series, warm},
    process::thread_cpu,
    report::{Report, Target},
};

/// Asks for the records under `prefix` whose keys follow `after`.
struct ListQuery<'a> {
    prefix: Prefix,
    after: &'a Key,
}

/// The least speed against bare redb that is aimed for.
struct Floors {
    get: Option<f64>,
    other_reads: Option<f64>,
}

const MERGED: Floors = Floors { get: Some(0.9), other_reads: Some(0.8) };
const FULLEST: Floors = Floors { get: Some(0.6), other_reads: None };

type Table = redb::ReadOnlyTable<&'static [u8], &'static [u8]>;

const RECORDS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("dkvs.records");
const ROUNDS: usize = 5;
const GETS: usize = 50_000;
const LISTS: usize = 3000;
const LIST_LIMIT: usize = 100;

pub fn reads(report: &mut Report) {
    let series = Series::MILLION;
    compare_all(report, "", series.store().path(), series.store().path(), MERGED);
}

pub fn around_a_merge(report: &mut Report) {
    let own = buffer::store_with_fullest_runs();
    let copy = buffer::store_with_fullest_runs();
    // Bare redb cannot read the buffer, so it always gets the merged file.
    buffer::merge(copy.path());
    report.add("runs", buffer::with_buffer(own.path(), |buffer| buffer.runs()) as f64, "");
    compare_all(report, "runs at their fullest, ", own.path(), copy.path(), FULLEST);
    buffer::merge(own.path());
    compare_all(report, "merged, ", own.path(), copy.path(), MERGED);
}

/// Compares each kind of read on two stores of the same records.
fn compare_all(report: &mut Report, state: &str, own: &Path, copy: &Path, floors: Floors) {
    let store = Store::open(own).unwrap();
    let count = store.view().unwrap().total_usage().unwrap().active_records as usize;
    let series = Series { count, ..Series::MILLION };
    let bare =
        redb::Database::builder().set_cache_size(CACHE_BYTES).open(copy.join("data.redb")).unwrap();
    let authors: Vec<_> = (0..series.signers).map(Author::new).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let numbers = (0..GETS).map(|_| rng.usize(..series.count));
    let keys: Vec<_> = numbers.map(|number| authors[number % series.signers].key(number)).collect();

    for directory in [own, copy] {
        warm(&directory.join("data.redb"));
    }
    let open = || bare.begin_read().unwrap().open_table(RECORDS).unwrap();
    let view = store.view().unwrap();
    let table = open();
    let own_get = |key: &Key| store.get(key).unwrap().iter().count();
    compare(report, &format!("{state}get"), floors.get, &keys, own_get, |key| get(&open(), key));
    let own_get = |key: &Key| view.get(key).unwrap().iter().count();
    let name = format!("{state}get in one view");
    compare(report, &name, floors.other_reads, &keys, own_get, |key| get(&table, key));
    let queries: Vec<_> = keys[..LISTS]
        .iter()
        .map(|key| ListQuery { prefix: key.collection().unwrap(), after: key })
        .collect();
    let own_list = |ListQuery { prefix, after }: &ListQuery<'_>| {
        store.list(prefix, Some(after.as_str()), LIST_LIMIT).unwrap().len()
    };
    let name = format!("{state}list of 100");
    compare(report, &name, floors.other_reads, &queries, own_list, |query| list(&open(), query));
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
    floor: Option<f64>,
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
    let speed = report.ratio(format!("{name}: speed against bare redb"), bare_best, own_best);
    speed.target = floor.map(Target::AtLeast);
}
