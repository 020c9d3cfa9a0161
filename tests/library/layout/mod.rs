//! The source keeps to the layout that `docs/architecture.md` describes.

mod source;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use source::{ModulePath, Source};

/// Stands for a folder's own `mod.rs` among its entries.
const OWN_FILE: &str = "mod.rs";
/// The folders whose entries the page lists, each with what it may import.
const LISTED_FOLDERS: [&str; 2] = ["src", "src/store"];
const MAX_FILES_WITH_IMPL: usize = 5;

/// Which entries of one folder import which others.
type Graph = BTreeMap<String, BTreeSet<String>>;

fn project() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

fn architecture() -> String {
    fs::read_to_string(project().join("docs/architecture.md")).unwrap()
}

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The graph of each folder. An import counts in the deepest folder that holds both of its ends.
fn graphs(source: &Source) -> BTreeMap<ModulePath, Graph> {
    let mut graphs = BTreeMap::<_, Graph>::new();
    for (from, to) in source.imports() {
        let depth = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let entry = |path: &ModulePath| path.get(depth).map_or(OWN_FILE, |it| it).to_owned();
        let graph = graphs.entry(from[..depth].to_vec()).or_default();
        graph.entry(entry(&from)).or_default().insert(entry(&to));
    }
    graphs
}

/// All that `start` imports, directly or through others.
fn reachable<'a>(graph: &'a Graph, start: &str) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    let mut unvisited = Vec::from_iter(graph.get(start).into_iter().flatten());
    while let Some(entry) = unvisited.pop() {
        if found.insert(entry.as_str()) {
            unvisited.extend(graph.get(entry).into_iter().flatten());
        }
    }
    found
}

/// The imports that lie on a circle.
fn circles(source: &Source) -> Vec<String> {
    let mut circles = Vec::new();
    for (folder, graph) in graphs(source) {
        for (from, targets) in &graph {
            for to in targets.iter().filter(|to| reachable(&graph, to).contains(from.as_str())) {
                circles.push(format!("in /{}: {from} imports {to}", folder.join("/")));
            }
        }
    }
    circles
}

/// What the page's table lets each entry of `folder` import. A row begins with the entry's path,
/// and ends with those imports.
fn allowed_imports(page: &str, folder: &str) -> Graph {
    let mut allowed = Graph::new();
    for row in page.lines().filter(|line| line.starts_with("| `src/")) {
        let cells = Vec::from_iter(row.trim_matches('|').split('|'));
        let path = Path::new(quoted(cells[0]).next().unwrap());
        if path.parent() == Some(Path::new(folder)) {
            let entry = path.file_stem().unwrap().to_str().unwrap();
            allowed.insert(entry.into(), quoted(cells.last().unwrap()).map(Into::into).collect());
        }
    }
    allowed
}

/// The imports among the entries of one folder that `allowed` does not lead to.
fn forbidden_imports(found: &Graph, allowed: &Graph) -> Vec<String> {
    let mut forbidden = Vec::new();
    for (from, targets) in found.iter().filter(|(from, _)| *from != OWN_FILE) {
        for to in targets.iter().filter(|to| !reachable(allowed, from).contains(to.as_str())) {
            forbidden.push(format!("{from} imports {to}"));
        }
    }
    forbidden
}

#[test]
fn no_folder_has_a_circle_of_imports() {
    for root in ["src/lib.rs", "src/bin/sealkv/main.rs"] {
        let circles = circles(&Source::read(&project().join(root)));
        assert!(circles.is_empty(), "under {root}: {circles:#?}");
    }
}

#[test]
fn each_part_imports_only_what_the_architecture_page_allows() {
    let graphs = graphs(&Source::read(&project().join("src/lib.rs")));
    for folder in LISTED_FOLDERS {
        let module = Vec::from_iter(folder.split('/').skip(1).map(String::from));
        let forbidden =
            forbidden_imports(&graphs[&module], &allowed_imports(&architecture(), folder));
        assert!(forbidden.is_empty(), "in {folder}: {forbidden:#?}");
    }
}

#[test]
fn private_events_and_the_ledger_have_no_road_to_a_peer() {
    let graphs = graphs(&Source::read(&project().join("src/lib.rs")));
    for part in ["private", "ledger"] {
        let reached = reachable(&graphs[&ModulePath::new()], part);
        assert!(reached.contains("db"));
        assert!(
            reached.is_disjoint(&["store", "sync", "wire", "node"].into()),
            "{part}: {reached:?}"
        );
    }
}

#[test]
fn the_architecture_page_lists_every_part_and_names_only_paths_that_exist() {
    let page = architecture();
    for folder in LISTED_FOLDERS {
        let entries = fs::read_dir(project().join(folder)).unwrap();
        let names = entries.map(|it| it.unwrap().path().file_stem().unwrap().display().to_string());
        let parts = BTreeSet::from_iter(names.filter(|name| name != "mod" && name != "lib"));
        assert_eq!(BTreeSet::from_iter(allowed_imports(&page, folder).into_keys()), parts);
    }
    for path in quoted(&page).filter(|text| text.starts_with("src/")) {
        assert!(project().join(path).exists(), "there is no {path}");
    }
}

#[test]
fn no_type_has_its_methods_spread_over_many_files() {
    let source = Source::read(&project().join("src/lib.rs"));
    let mut blocks = source.impl_blocks();
    assert!(blocks.keys().any(|name| name.ends_with("::Store")));
    blocks.retain(|_, files| files.len() > MAX_FILES_WITH_IMPL);
    assert!(blocks.is_empty(), "{blocks:?}");
}

#[test]
fn an_import_that_points_the_wrong_way_is_found_however_it_is_written() {
    let read = |low: &str| {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("high")).unwrap();
        for (name, text) in [
            ("lib.rs", "mod high; mod low; pub use high::Top;"),
            ("high/mod.rs", "mod top; pub use top::Top;"),
            ("high/top.rs", "use crate::low::Base; pub struct Top(Base);"),
            ("low.rs", low),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        Source::read(&folder.path().join("lib.rs"))
    };
    let allowed = allowed_imports("| `src/high` | | `low` |\n| `src/low.rs` | | |", "src");
    let faults = |low| {
        let source = read(low);
        let forbidden = forbidden_imports(&graphs(&source)[&ModulePath::new()], &allowed);
        (circles(&source).len(), forbidden)
    };
    assert_eq!(faults("#[cfg(test)] mod tests { use crate::Top; }"), (0, vec![]));
    for wrong in [
        "use crate::high::Top;",
        "use crate::Top as Renamed;",
        "use super::{high::{self}};",
        "use crate::high::*;",
        "fn make() { let _: Vec<crate::Top>; }",
        "fn make() { use super::Top; }",
    ] {
        assert_eq!(faults(wrong), (2, vec!["low imports high".into()]), "{wrong}");
    }
}
