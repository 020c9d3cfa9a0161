//! The bar chart that compares sealkv with nostr-lmdb.

use crate::report::Results;

/// Each panel's title, and for sealkv and then nostr-lmdb the scenario and label of its figure.
const PANELS: [(&str, [(&str, &str); 2]); 5] = [
    (
        "Flash wear: written for each record, with one writer",
        [
            ("live", "1 REST writer: written per record"),
            ("live-nostr", "one event to a commit: written per event"),
        ],
    ),
    (
        "Flash wear: the same with 64 writers",
        [
            ("live", "64 REST writers: written per record"),
            ("live-nostr", "64 in flight: written per event"),
        ],
    ),
    (
        "CPU for each record, in an import of 200,000",
        [("import", "sealkv: CPU per record"), ("import", "nostr-lmdb, keyed: CPU per record")],
    ),
    (
        "Peak memory in that import",
        [("import", "sealkv: peak memory"), ("import", "nostr-lmdb, keyed: peak memory")],
    ),
    ("Disk after it", [("import", "sealkv: disk"), ("import", "nostr-lmdb, keyed: disk")]),
];
/// The name and the colour of each program's bars.
const PROGRAMS: [(&str, &str); 2] = [("sealkv", "#0b7285"), ("nostr-lmdb", "#adb5bd")];
const BAR_START: f64 = 110.0;
const BAR_LENGTH: f64 = 490.0;
const LINE_HEIGHT: usize = 22;

/// `None` until all of its figures have been measured.
pub fn draw(results: &Results) -> Option<String> {
    let mut y = LINE_HEIGHT;
    let mut shapes =
        text(12.0, y, "normal", "Verifying and storing signed records; shorter is better");
    for (title, sources) in PANELS {
        let [ours, theirs] = sources.map(|(scenario, label)| results.figure(scenario, label));
        let bars = [ours?, theirs?];
        let longest = bars[0].value.max(bars[1].value);
        y += LINE_HEIGHT * 3 / 2;
        shapes += &text(12.0, y, "bold", title);
        for ((name, fill), bar) in PROGRAMS.into_iter().zip(bars) {
            y += LINE_HEIGHT;
            let (top, width) = (y - 14, BAR_LENGTH * bar.value / longest);
            shapes += &text(12.0, y, "normal", name);
            shapes += &format!(
                "<rect x='{BAR_START}' y='{top}' width='{width:.0}' height='18' fill='{fill}'/>\n"
            );
            shapes += &text(BAR_START + width + 8.0, y, "normal", &bar.to_string());
        }
    }
    Some(format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='690' height='{}' font-family='sans-serif' \
         font-size='14'>\n<rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n",
        y + LINE_HEIGHT
    ))
}

fn text(x: f64, y: usize, weight: &str, words: &str) -> String {
    format!("<text x='{x:.0}' y='{y}' font-weight='{weight}'>{words}</text>\n")
}
