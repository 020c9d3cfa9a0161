//! Every link between the pages leads to a file, and to a heading in it.

use std::{
    fs,
    path::{Path, PathBuf},
};

const PAGES: [&str; 7] =
    [".", "docs", "docs/tutorials", "backends", "clients/c", "clients/js", "fuzz"];

/// The page without its code blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// A heading's anchor, as GitHub makes it.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.into() } else { page.with_file_name(file) };
    let is_wanted = |line: &str| line.starts_with('#') && anchor(line) == wanted;
    target.exists() && (wanted.is_empty() || prose(&target).lines().any(is_wanted))
}

#[test]
fn no_link_is_broken() {
    let folders = PAGES.map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    let files = folders.iter().flat_map(|it| it.read_dir().unwrap()).map(|it| it.unwrap().path());
    let (mut broken, mut count) = (Vec::<(PathBuf, String)>::new(), 0);
    for page in files.filter(|file| file.extension().is_some_and(|it| it == "md")) {
        let text = prose(&page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            count += 1;
            if !leads_somewhere(&page, link) {
                broken.push((page.clone(), link.into()));
            }
        }
    }
    assert!(count > 0 && broken.is_empty(), "{broken:#?}");
}
