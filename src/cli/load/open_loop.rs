//! Sends requests on a fixed schedule, and times each from when it was due. A server that stalls therefore
//! shows in every request that should have been sent meanwhile, not only in the one that met the stall.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

/// Beyond this many unanswered requests, those that fall due count as errors.
const MAX_OUTSTANDING: u32 = 10_000;
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub enum Fault {
    Error(String),
    WrongAnswer(String),
}

pub trait Target: Send + Sync + 'static {
    /// Sends request number `sequence`, and checks its answer.
    fn call(&self, sequence: u64) -> impl Future<Output = Result<(), Fault>> + Send;
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub rate: u32,
    pub sent: u64,
    pub errors: u64,
    pub wrong_answers: u64,
    pub first_problem: Option<String>,
    /// Right answers a second.
    pub achieved_rate: f64,
    pub latency_ms: Quantiles,
    pub histogram: Vec<Bucket>,
}

#[derive(Debug, Serialize)]
pub struct Quantiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    pub up_to_ms: f64,
    pub count: u64,
}

struct Tally {
    microseconds: Histogram<u64>,
    errors: u64,
    wrong_answers: u64,
    first_problem: Option<String>,
}

impl Tally {
    fn record(&mut self, due: Instant, outcome: Result<(), Fault>) {
        self.microseconds.saturating_record(due.elapsed().as_micros() as u64);
        let (count, problem) = match outcome {
            Ok(()) => return,
            Err(Fault::Error(problem)) => (&mut self.errors, problem),
            Err(Fault::WrongAnswer(problem)) => (&mut self.wrong_answers, problem),
        };
        *count += 1;
        self.first_problem.get_or_insert(problem);
    }
}

/// Paces from the calling thread, whose sleeps are far finer than the runtime's timers.
pub fn run(runtime: &Handle, target: impl Target, rate: u32, duration: Duration) -> Summary {
    let microseconds = Histogram::new_with_max(3_600_000_000, 3).expect("the bounds are constants");
    let tally = Arc::new(Mutex::new(Tally { microseconds, errors: 0, wrong_answers: 0, first_problem: None }));
    let (target, places) = (Arc::new(target), Arc::new(Semaphore::new(MAX_OUTSTANDING as usize)));
    let sent = ((duration.as_secs_f64() * f64::from(rate)) as u64).max(1);
    let progress = ProgressBar::new(sent);
    let started = Instant::now();
    for sequence in 0..sent {
        let due = started + Duration::from_secs_f64(sequence as f64 / f64::from(rate));
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        progress.inc(1);
        let (target, tally, place) = (Arc::clone(&target), Arc::clone(&tally), Arc::clone(&places).try_acquire_owned());
        runtime.spawn(async move {
            let outcome = match &place {
                Ok(_) => tokio::time::timeout(ANSWER_WITHIN, target.call(sequence))
                    .await
                    .unwrap_or_else(|_| Err(Fault::Error("no answer in 10 s".into()))),
                Err(_) => Err(Fault::Error(format!("not sent: {MAX_OUTSTANDING} requests were unanswered"))),
            };
            tally.lock().unwrap_or_else(PoisonError::into_inner).record(due, outcome);
        });
    }
    while Arc::strong_count(&tally) > 1 {
        std::thread::sleep(Duration::from_millis(1));
    }
    progress.finish_and_clear();
    summarise(&tally.lock().unwrap_or_else(PoisonError::into_inner), rate, sent, started.elapsed().max(duration))
}

fn summarise(tally: &Tally, rate: u32, sent: u64, elapsed: Duration) -> Summary {
    let ms = |quantile: f64| tally.microseconds.value_at_quantile(quantile) as f64 / 1000.0;
    let buckets = tally.microseconds.iter_log(64, 2.0).skip_while(|bucket| bucket.count_since_last_iteration() == 0);
    Summary {
        rate,
        sent,
        errors: tally.errors,
        wrong_answers: tally.wrong_answers,
        first_problem: tally.first_problem.clone(),
        achieved_rate: (sent - tally.errors - tally.wrong_answers) as f64 / elapsed.as_secs_f64(),
        latency_ms: Quantiles { p50: ms(0.5), p90: ms(0.9), p99: ms(0.99), p999: ms(0.999), max: ms(1.0) },
        histogram: buckets
            .map(|bucket| Bucket {
                up_to_ms: (bucket.value_iterated_to() + 1) as f64 / 1000.0,
                count: bucket.count_since_last_iteration(),
            })
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Answers nothing until every request has arrived, which a closed loop would wait on for ever.
    struct Gathering(tokio::sync::Barrier);

    impl Target for Gathering {
        async fn call(&self, sequence: u64) -> Result<(), Fault> {
            self.0.wait().await;
            if sequence == 3 { Err(Fault::WrongAnswer("three".into())) } else { Ok(()) }
        }
    }

    #[test]
    fn requests_go_out_while_earlier_ones_wait_and_are_timed_from_when_they_were_due() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let summary = run(runtime.handle(), Gathering(tokio::sync::Barrier::new(50)), 500, Duration::from_millis(100));
        assert_eq!((summary.sent, summary.errors, summary.wrong_answers), (50, 0, 1));
        assert_eq!(summary.histogram.iter().map(|bucket| bucket.count).sum::<u64>(), 50);
        // Request 25 was due 48 ms before the last one, and could not be answered sooner.
        assert!(summary.latency_ms.p50 >= 47.0, "{summary:?}");
    }
}
