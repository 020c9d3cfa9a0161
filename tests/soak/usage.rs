//! The memory, disk and descriptors of each node over time, and whether they level off.

use std::{
    fs::{self, File},
    io::Write,
    ops::RangeBounds,
    os::unix::fs::MetadataExt,
};

use crate::{
    fleet::{CORE, MEMORY_BUDGET_KIB, NODES},
    node::Node,
    plan::is_killed_throughout,
};

/// The samples of a run. They also go to a file, to show when a measure began to grow.
pub struct Usage {
    samples: Vec<Sample>,
    file: File,
}

struct Sample {
    node: usize,
    /// The part of the run in which it was taken, from 1 to 6.
    sixth: u32,
    measure: Measure,
    value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Measure {
    ResidentKib,
    /// The part of resident memory that is not the program's code, in which a leak shows sooner.
    AnonymousKib,
    DiskKib,
    Descriptors,
}

const MEASURES: [Measure; 4] =
    [Measure::ResidentKib, Measure::AnonymousKib, Measure::DiskKib, Measure::Descriptors];

impl Usage {
    pub fn new() -> Self {
        let mut file = File::create(crate::output_file("usage.csv")).unwrap();
        writeln!(file, "second,node,measure,value").unwrap();
        Self { samples: Vec::new(), file }
    }

    /// Measures each node that is up.
    pub fn sample(&mut self, nodes: &[Node], second: u64, sixth: u32) {
        for (number, node) in nodes.iter().enumerate().filter(|(_, node)| node.is_up()) {
            for measure in MEASURES {
                let value = measure.read(node);
                writeln!(self.file, "{second},{},{measure:?},{value}", node.name).unwrap();
                self.samples.push(Sample { node: number, sixth, measure, value });
            }
        }
    }

    /// Prints the peaks in each sixth of the run: the core's, and the mean and highest of the edges'.
    pub fn print_table(&self) {
        let print_row = |title: String, cell: &dyn Fn(u32) -> u64| {
            let cells = String::from_iter((1..=6).map(|sixth| format!("{:>8}", cell(sixth))));
            println!("{title:28}{cells}");
        };
        print_row("Peak in each sixth".into(), &u64::from);
        for measure in MEASURES {
            let peak = |node, sixth| self.values(node, measure, sixth..=sixth).max();
            let edges = |sixth| (1..NODES).filter_map(move |edge| peak(edge, sixth));
            let mean = |sixth| edges(sixth).sum::<u64>() / edges(sixth).count().max(1) as u64;
            print_row(format!("{measure:?}, core"), &|sixth| peak(CORE, sixth).unwrap_or(0));
            print_row(format!("{measure:?}, mean edge"), &mean);
            print_row(format!("{measure:?}, highest edge"), &|it| edges(it).max().unwrap_or(0));
        }
    }

    /// Describes each node that has used more memory than its budget.
    pub fn over_budget(&self) -> Vec<String> {
        // The code of a debug build is several times as large as the budget allows for.
        let measure =
            if cfg!(debug_assertions) { Measure::AnonymousKib } else { Measure::ResidentKib };
        let excess = |node| {
            let peak = self.peak(node, measure, ..);
            (peak > MEMORY_BUDGET_KIB).then(|| format!("{measure:?} of node {node} is {peak}"))
        };
        (0..NODES).filter_map(excess).collect()
    }

    /// Describes each measure that has not levelled off, on one node or in the sum over all.
    pub fn growth(&self) -> Vec<String> {
        let mut growth = Vec::new();
        for measure in MEASURES {
            // The memory of a node that keeps being killed tells only how long ago that was.
            let is_judged = |node: &usize| !(measure.is_memory() && is_killed_throughout(*node));
            let nodes = Vec::from_iter((0..NODES).filter(is_judged));
            if self.ends_above_level(&nodes, measure) {
                growth.push(format!("the sum of {measure:?} has not levelled off"));
            }
            for node in nodes {
                // A database keeps the room that it has once needed, so a rare event such as a
                // large Mirror adds one step at any time. A leak adds some in every sixth.
                let grows = match measure {
                    Measure::DiskKib => self.keeps_growing(node, measure),
                    _ => self.ends_above_level(&[node], measure),
                };
                if grows {
                    growth.push(format!("{measure:?} of node {node} has not levelled off"));
                }
            }
        }
        growth
    }

    /// Whether the median in the last sixth is over a tenth above the peak in the middle third.
    fn ends_above_level(&self, nodes: &[usize], measure: Measure) -> bool {
        let level: u64 = nodes.iter().map(|&node| self.peak(node, measure, 3..=4)).sum();
        let end: u64 = nodes.iter().map(|&node| self.median(node, measure, 6)).sum();
        end > level + level / 10
    }

    /// Whether the peak has risen by over a twentieth in each of the last two sixths.
    fn keeps_growing(&self, node: usize, measure: Measure) -> bool {
        let peaks = [4, 5, 6].map(|sixth| self.peak(node, measure, ..=sixth));
        peaks.windows(2).all(|pair| pair[1] > pair[0] + pair[0] / 20)
    }

    fn peak(&self, node: usize, measure: Measure, sixths: impl RangeBounds<u32>) -> u64 {
        self.values(node, measure, sixths).max().expect("no node is down for so long")
    }

    fn median(&self, node: usize, measure: Measure, sixth: u32) -> u64 {
        let mut values = Vec::from_iter(self.values(node, measure, sixth..=sixth));
        values.sort_unstable();
        values[values.len() / 2]
    }

    fn values(
        &self,
        node: usize,
        measure: Measure,
        sixths: impl RangeBounds<u32>,
    ) -> impl Iterator<Item = u64> {
        let samples = self.samples.iter();
        samples
            .filter(move |it| {
                it.node == node && it.measure == measure && sixths.contains(&it.sixth)
            })
            .map(|sample| sample.value)
    }
}

impl Measure {
    fn is_memory(self) -> bool {
        matches!(self, Self::ResidentKib | Self::AnonymousKib)
    }

    fn read(self, node: &Node) -> u64 {
        let process = format!("/proc/{}", node.served().process.id());
        let status_kib = |label| {
            let status = fs::read_to_string(format!("{process}/status")).unwrap();
            let line = status.lines().find_map(|line| line.strip_prefix(label));
            let line = line.unwrap_or_else(|| panic!("{} has ended by itself", node.name));
            line.trim_end_matches("kB").trim().parse().unwrap()
        };
        match self {
            Self::ResidentKib => status_kib("VmRSS:"),
            Self::AnonymousKib => status_kib("RssAnon:"),
            Self::DiskKib => {
                // A temporary file may be gone by the time that it is measured.
                let files = node.sandbox.data().read_dir().unwrap();
                let files = files.filter_map(|file| file.unwrap().metadata().ok());
                files.map(|file| file.blocks() / 2).sum()
            }
            Self::Descriptors => fs::read_dir(format!("{process}/fd")).unwrap().count() as u64,
        }
    }
}

#[test]
fn a_leak_on_one_node_counts_as_growth_but_one_step_of_its_disk_does_not() {
    let growth = |changing: Measure, values: [u64; 6]| {
        let mut usage = Usage { samples: Vec::new(), file: tempfile::tempfile().unwrap() };
        for (sixth, changed) in (1..).zip(values) {
            for (node, measure) in (0..NODES).flat_map(|node| MEASURES.map(|it| (node, it))) {
                let value = if node == CORE && measure == changing { changed } else { 100 };
                usage.samples.push(Sample { node, sixth, measure, value });
            }
        }
        usage.growth()
    };
    for measure in MEASURES {
        assert_eq!(growth(measure, [50, 90, 100, 100, 102, 103]).len(), 0, "{measure:?}");
        assert_eq!(growth(measure, [70, 80, 90, 100, 110, 120]).len(), 1, "{measure:?}");
    }
    assert_eq!(growth(Measure::DiskKib, [100, 100, 100, 100, 150, 150]).len(), 0);
    // So large a step shows in the sum.
    assert_eq!(growth(Measure::DiskKib, [100, 100, 100, 100, 400, 400]).len(), 1);
}
