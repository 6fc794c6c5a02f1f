//! Runs contenders in turn, and prints what they measured.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::cost::Cost;

/// One run of one contender.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Sample {
    pub(crate) value: f64,
    pub(crate) p99: Option<Duration>,
    pub(crate) cost: Option<Cost>,
}

impl Sample {
    pub(crate) fn with_p99(value: f64, times: &mut [Duration]) -> Self {
        Self { p99: Some(percentile(times, 99)), ..value.into() }
    }
}

impl From<f64> for Sample {
    fn from(value: f64) -> Self {
        Self { value, p99: None, cost: None }
    }
}

pub(crate) struct Contender<'a> {
    name: &'a str,
    run: Box<dyn Fn() -> LocalBoxFuture<'a, Sample> + 'a>,
}

pub(crate) fn contender<'a, F: Future<Output = Sample> + 'a>(
    name: &'a str,
    run: impl Fn() -> F + 'a,
) -> Contender<'a> {
    Contender { name, run: Box::new(move || Box::pin(run())) }
}

#[derive(Clone, Copy)]
pub(crate) struct Report {
    pub(crate) json: bool,
    pub(crate) rounds: usize,
    pub(crate) only: Option<&'static str>,
    pub(crate) profile: Option<&'static str>,
}

impl Report {
    /// Each ratio is the median, over the rounds, of the first contender's figure by this one's.
    pub(crate) async fn compare<'a>(
        self,
        title: &str,
        unit: &str,
        contenders: impl IntoIterator<Item = Contender<'a>>,
    ) {
        let mut contenders: Vec<_> = contenders.into_iter().collect();
        match self.profile {
            Some(text) if title.contains(text) => contenders.truncate(1),
            Some(_) => return,
            None => {}
        }
        if self.only.is_some_and(|text| !title.contains(text)) {
            return;
        }
        let mut samples = vec![Vec::new(); contenders.len()];
        for round in 0..self.rounds {
            for turn in 0..contenders.len() {
                let index = (round + turn) % contenders.len();
                samples[index].push((contenders[index].run)().await);
            }
        }
        if !self.json {
            println!("\n{title}, in {unit}");
        }
        for (index, (Contender { name, .. }, own)) in contenders.iter().zip(&samples).enumerate() {
            let values = sorted(own.iter().map(|sample| sample.value));
            let (value, low, high) =
                (values[values.len() / 2], values[0], values[values.len() - 1]);
            let ratio =
                median(samples[0].iter().zip(own).map(|(first, own)| first.value / own.value))
                    .filter(|_| index > 0 && unit != "ms");
            let p99 = median(own.iter().filter_map(|sample| Some(sample.p99?.as_secs_f64() * 1e3)));
            let each =
                |part: fn(Cost) -> f64| median(own.iter().filter_map(|own| own.cost.map(part)));
            let cost = each(|cost| cost.process).map(|process| Cost {
                process,
                database: each(|cost| cost.database).unwrap(),
                wal_bytes: each(|cost| cost.wal_bytes).unwrap(),
            });
            if self.json {
                let line = json!({ "scenario": title, "contender": name, "unit": unit,
                    "median": value, "min": low, "max": high, "first_by_this": ratio, "p99_ms": p99,
                    "cost": cost });
                println!("{line}");
                continue;
            }
            let digits = if value < 100.0 { 2 } else { 0 };
            let spread = format!("({low:.digits$} to {high:.digits$})");
            let p99 = p99.map_or_default(|p99| format!("p99 {p99:.2} ms"));
            let ratio = ratio.map_or_default(|ratio| format!("first / this = {ratio:.3}"));
            println!("  {name:<40}{value:>10.digits$} {spread:<22}{p99:<16}{ratio}");
            if let Some(Cost { process, database, wal_bytes }) = cost {
                println!(
                    "      each: {process:.0} µs here, {database:.0} µs in Postgres, {wal_bytes:.0} bytes of WAL"
                );
            }
        }
    }

    /// Figures that stand by themselves.
    pub(crate) fn state(self, title: &str, figures: &[(&str, f64)]) {
        if self.json {
            let mut line = json!({ "scenario": title });
            figures.iter().for_each(|(name, value)| line[name] = json!(value));
            return println!("{line}");
        }
        let figures: Vec<_> =
            figures.iter().map(|(name, value)| format!("{name} {value:.1}")).collect();
        println!("{title}: {}", figures.join(", "));
    }
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    values.get(values.len() / 2).copied()
}

pub(crate) fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    *times.select_nth_unstable(times.len() * percent / 100).1
}

/// This process's resident memory. Linux only.
pub(crate) fn resident_bytes() -> f64 {
    resident_bytes_of(std::process::id())
}

pub(crate) fn resident_bytes_of(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_circumfix("VmRSS:", "kB")).unwrap();
    kilobytes.trim().parse::<f64>().unwrap() * 1024.0
}
