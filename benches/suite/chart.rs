//! The bar chart that compares sealkv's import with nostr-lmdb's.

use crate::report::{Report, round};

/// A panel has a bar for each figure that is labelled `<program>: <panel>`.
const PANELS: [&str; 3] = ["CPU per record", "peak memory", "disk"];
const BAR_START: f64 = 180.0;
const BAR_LENGTH: f64 = 420.0;
const LINE_HEIGHT: usize = 24;

pub fn draw(report: &Report) -> String {
    let heading = "Parse, verify and store 200,000 records durably (shorter is better)";
    let mut y = LINE_HEIGHT;
    let mut shapes = text(12.0, y, "bold", heading);
    for panel in PANELS {
        let bars: Vec<_> = (report.figures.iter())
            .filter_map(|bar| Some((bar.label.strip_suffix(panel)?.strip_suffix(": ")?, bar)))
            .collect();
        let longest = bars.iter().map(|(_, bar)| bar.value).fold(0.0, f64::max);
        y += LINE_HEIGHT * 3 / 2;
        shapes += &text(12.0, y, "bold", &(panel[..1].to_uppercase() + &panel[1..]));
        for (name, bar) in bars {
            y += LINE_HEIGHT;
            let top = y - 14;
            let width = BAR_LENGTH * bar.value / longest;
            let fill = if name == "sealkv" { "#0b7285" } else { "#adb5bd" };
            shapes += &text(12.0, y, "normal", name);
            shapes += &format!(
                "<rect x='{BAR_START}' y='{top}' width='{width:.0}' height='18' fill='{fill}'/>\n"
            );
            let figure = format!("{} {}", round(bar.value), bar.unit);
            shapes += &text(BAR_START + width + 8.0, y, "normal", &figure);
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='690' height='{}' font-family='sans-serif' \
         font-size='14'>\n<rect width='100%' height='100%' fill='white'/>\n{shapes}</svg>\n",
        y + LINE_HEIGHT
    )
}

fn text(x: f64, y: usize, weight: &str, words: &str) -> String {
    format!("<text x='{x:.0}' y='{y}' font-weight='{weight}'>{words}</text>\n")
}
