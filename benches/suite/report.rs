//! Figures with their targets, and the file in which runs are merged.

use std::{collections::BTreeMap, fmt, fs, path::PathBuf, thread, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{process::status_field, verify::verifier};

/// What one run of a scenario measured.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub machine: String,
    pub rounds: u8,
    pub figures: Vec<Figure>,
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub label: String,
    pub value: f64,
    pub unit: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// The latest report of each scenario, all from one machine.
#[derive(Default, Serialize, Deserialize)]
pub struct Results(pub BTreeMap<String, Report>);

impl Report {
    pub fn new(rounds: u8) -> Self {
        let processors = fs::read_to_string("/proc/cpuinfo").unwrap();
        let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
        let model = model.unwrap_or("unknown");
        let cores = thread::available_parallelism().unwrap();
        let memory = status_field("/proc/meminfo", "MemTotal") >> 20;
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
        let kernel = kernel.trim().split('-').next().unwrap();
        let verifier = verifier().name();
        let machine =
            format!("{model}, {cores} cores, {memory} GiB, Linux {kernel}, {verifier} verifier");
        Self { machine, rounds, figures: Vec::new() }
    }

    pub fn add(&mut self, label: impl Into<String>, value: f64, unit: &str) -> &mut Figure {
        assert!(value.is_finite());
        let value = (value * 1e6).round() / 1e6;
        self.figures.push(Figure { label: label.into(), value, unit: unit.into(), target: None });
        self.figures.last_mut().unwrap()
    }

    pub fn micros(&mut self, label: impl Into<String>, time: Duration) -> &mut Figure {
        self.add(label, time.as_secs_f64() * 1e6, "µs")
    }

    pub fn seconds(&mut self, label: impl Into<String>, time: Duration) -> &mut Figure {
        self.add(label, time.as_secs_f64(), "s")
    }

    pub fn mebibytes(&mut self, label: impl Into<String>, bytes: u64) -> &mut Figure {
        self.add(label, bytes as f64 / f64::from(1 << 20), "MiB")
    }

    pub fn ratio(&mut self, label: impl Into<String>, time: Duration, to: Duration) -> &mut Figure {
        self.add(label, time.div_duration_f64(to), "×")
    }

    /// Adds the median and the 99th percentile, and returns the latter.
    pub fn latencies(&mut self, label: &str, mut times: Vec<Duration>) -> Duration {
        times.sort_unstable();
        let [median, high] = [50, 99].map(|percent| times[times.len() * percent / 100]);
        self.micros(format!("{label}: median"), median);
        self.micros(format!("{label}: 99th percentile"), high);
        high
    }
}

impl Figure {
    pub fn at_most(&mut self, limit: f64) {
        self.target = Some(Target::AtMost(limit));
    }

    pub fn at_least(&mut self, floor: f64) {
        self.target = Some(Target::AtLeast(floor));
    }
}

impl Results {
    pub fn load() -> Self {
        match fs::read(Self::path()) {
            Ok(json) => serde_json::from_slice(&json).unwrap(),
            Err(_) => Self::default(),
        }
    }

    /// The saved figure with this label in a scenario.
    pub fn figure(&self, scenario: &str, label: &str) -> Option<&Figure> {
        self.0.get(scenario)?.figures.iter().find(|figure| figure.label == label)
    }

    /// Saves `report` in place of the last one of its scenario, and returns all results. Those of
    /// another machine are dropped, since they cannot be compared with it.
    pub fn update(scenario: &str, report: Report) -> Self {
        let mut results = Self::load();
        results.0.retain(|_, saved| saved.machine == report.machine);
        results.0.insert(scenario.into(), report);
        fs::write(Self::path(), serde_json::to_string_pretty(&results).unwrap() + "\n").unwrap();
        results
    }

    fn path() -> PathBuf {
        [env!("CARGO_MANIFEST_DIR"), "benches/results.json"].iter().collect()
    }
}

impl fmt::Display for Figure {
    /// The value with three significant digits, or in full if it is a whole number, and its unit.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value, unit, .. } = self;
        let decimals = if value.fract() == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
        f.write_str(format!("{value:.*} {unit}", decimals as usize).trim_end())
    }
}
