//! The generated part of `docs/performance.md`.

use std::{collections::BTreeMap, fs, path::Path};

use crate::{
    chart,
    report::{Figure, Report, Results, Target, round},
    scenarios::SCENARIOS,
};

const MARK: &str = "<!-- The benchmark rewrites all that follows. -->\n";

pub fn write(results: &Results) {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = fs::read_to_string(docs.join("performance.md")).unwrap();
    let (prose, _) = page.split_once(MARK).expect("the page has its mark");
    let mut page = format!("{prose}{MARK}\n{}", hardware(results));
    for scenario in SCENARIOS {
        let body = results.0.get(scenario.name).map_or("Not measured.\n".into(), table);
        page += &format!("\n### {} (`{}`)\n\n{body}", scenario.title, scenario.name);
    }
    fs::write(docs.join("performance.md"), page).unwrap();
    if let Some(report) = results.0.get("import") {
        fs::write(docs.join("performance.svg"), chart::draw(report)).unwrap();
    }
}

/// A table of the machine that each scenario last ran on, since they can be run one at a time.
fn hardware(results: &Results) -> String {
    let mut machines = BTreeMap::<_, Vec<_>>::new();
    for (name, report) in &results.0 {
        machines.entry(&report.machine).or_default().push(format!("`{name}`"));
    }
    let row = |(machine, names): (_, Vec<_>)| format!("| {machine} | {} |\n", names.join(", "));
    format!(
        "| Hardware | Scenarios |\n|---|---|\n{}",
        String::from_iter(machines.into_iter().map(row))
    )
}

pub fn table(report: &Report) -> String {
    let row = |Figure { label, value, unit, target }: &Figure| {
        let verdict = |is_met| if is_met { "met" } else { "**missed**" };
        let target = match *target {
            Some(Target::AtMost(limit)) => format!("≤ {limit}, {}", verdict(*value <= limit)),
            Some(Target::AtLeast(floor)) => format!("≥ {floor}, {}", verdict(*value >= floor)),
            None => String::new(),
        };
        format!("| {label} | {} | {target} |\n", format!("{} {unit}", round(*value)).trim_end())
    };
    let rows: String = report.figures.iter().map(row).collect();
    format!("| Measure | Figure | Target |\n|---|--:|---|\n{rows}")
}
