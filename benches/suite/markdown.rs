//! The generated part of `docs/performance.md`, and the tables that a run prints.

use std::{fs, path::Path};

use crate::{
    chart,
    report::{Figure, Report, Results, Target},
    scenarios::SCENARIOS,
};

const MARK: &str = "<!-- The benchmark rewrites all that follows. -->\n";

pub fn write(results: &Results) {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = fs::read_to_string(docs.join("performance.md")).unwrap();
    let (prose, _) = page.split_once(MARK).expect("the page has its mark");
    let machine = &results.0.values().next().expect("a scenario has run").machine;
    let mut page = format!("{prose}{MARK}\nThe machine: {machine}.\n");
    for scenario in SCENARIOS {
        let body = results.0.get(scenario.name).map_or("Not measured.\n".into(), table);
        page += &format!("\n### {} (`{}`)\n\n{body}", scenario.title, scenario.name);
    }
    fs::write(docs.join("performance.md"), page).unwrap();
    if let Some(chart) = chart::draw(results) {
        fs::write(docs.join("performance.svg"), chart).unwrap();
    }
}

fn table(report: &Report) -> String {
    let rows = report.figures.iter().map(|figure| format!("| {} | {figure} |\n", figure.label));
    format!("| Measure | Figure |\n|---|--:|\n{}", String::from_iter(rows))
}

/// The targets are for those who work on sealkv, so only a run prints them.
pub fn table_with_targets(report: &Report) -> String {
    let row = |figure: &Figure| {
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        let target = match figure.target {
            Some(Target::AtMost(limit)) => format!("≤ {limit}, {}", verdict(figure.value <= limit)),
            Some(Target::AtLeast(floor)) => {
                format!("≥ {floor}, {}", verdict(figure.value >= floor))
            }
            None => String::new(),
        };
        format!("| {} | {figure} | {target} |\n", figure.label)
    };
    let rows: String = report.figures.iter().map(row).collect();
    format!("| Measure | Figure | Target |\n|---|--:|---|\n{rows}")
}
