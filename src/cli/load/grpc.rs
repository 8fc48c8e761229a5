//! Load on Filter and Score.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};

use tonic::Status;
use tonic::transport::Channel;

use super::open_loop::{self, Fault};
use crate::api::latest;
use crate::api::latest::placement_client::PlacementClient;
use crate::api::latest::query::Subject;

const LIMIT: u32 = 10;

pub struct Case {
    pub pod: latest::Pod,
    /// The one node that it can fit, where that is known.
    pub only: Option<String>,
}

pub struct GrpcLoad {
    client: PlacementClient<Channel>,
    /// Each case with the revision and the digest of its last answer.
    cases: Vec<(Case, Mutex<(String, u64)>)>,
    batch: usize,
    filters: bool,
}

/// What a Filter and a Score result have in common; a filtered node scores 0.
struct QueryResult {
    feasible: u32,
    nodes: Vec<(Reverse<u32>, String)>,
    error: Option<latest::QueryError>,
}

pub(super) async fn node_names(client: &mut PlacementClient<Channel>) -> Result<Vec<String>, Status> {
    let pod = latest::Pod {
        tolerations: vec![latest::Toleration { operator: "Exists".to_owned(), ..Default::default() }],
        ..Default::default()
    };
    let request = latest::FilterRequest { queries: vec![query(pod)], all_nodes: true, ..Default::default() };
    Ok(client.filter(request).await?.into_inner().results.into_iter().flat_map(|result| result.nodes).collect())
}

fn query(pod: latest::Pod) -> latest::Query {
    latest::Query { subject: Some(Subject::Pod(pod)), candidates: None }
}

impl GrpcLoad {
    pub fn new(client: PlacementClient<Channel>, cases: Vec<Case>, batch: usize, filters: bool) -> Self {
        Self { client, cases: cases.into_iter().map(|case| (case, Mutex::default())).collect(), batch, filters }
    }

    async fn ask(&self, queries: Vec<latest::Query>) -> Result<(String, Vec<QueryResult>), Status> {
        let (mut client, limit) = (self.client.clone(), Some(LIMIT));
        if self.filters {
            let response =
                client.filter(latest::FilterRequest { queries, limit, ..Default::default() }).await?.into_inner();
            let answer = |result: latest::FilterResult| QueryResult {
                feasible: result.feasible_nodes,
                nodes: result.nodes.into_iter().map(|name| (Reverse(0), name)).collect(),
                error: result.error,
            };
            return Ok((response.revision, response.results.into_iter().map(answer).collect()));
        }
        let response = client.score(latest::ScoreRequest { queries, limit, ..Default::default() }).await?.into_inner();
        let answer = |result: latest::ScoreResult| QueryResult {
            feasible: result.feasible_nodes,
            nodes: result.nodes.into_iter().map(|node| (Reverse(node.score), node.name)).collect(),
            error: result.error,
        };
        Ok((response.revision, response.results.into_iter().map(answer).collect()))
    }
}

impl open_loop::Target for GrpcLoad {
    async fn call(&self, sequence: u64) -> Result<(), Fault> {
        let cases =
            || self.cases.iter().cycle().skip(sequence as usize * self.batch % self.cases.len()).take(self.batch);
        let asked = self.ask(cases().map(|(case, _)| query(case.pod.clone())).collect()).await;
        let (revision, answers) =
            asked.map_err(|status| Fault::Error(format!("{:?}: {}", status.code(), status.message())))?;
        if answers.len() != self.batch {
            return Err(Fault::WrongAnswer(format!("{} results for {} queries", answers.len(), self.batch)));
        }
        let mut checks = cases().zip(&answers).map(|((case, last), answer)| {
            check(case, answer, &revision, &mut last.lock().unwrap_or_else(PoisonError::into_inner))
        });
        checks.try_for_each(|outcome| outcome.map_err(|fault| Fault::WrongAnswer(fault.to_owned())))
    }
}

fn check(case: &Case, answer: &QueryResult, revision: &str, last: &mut (String, u64)) -> Result<(), &'static str> {
    let digest = foldhash::fast::FixedState::default().hash_one((answer.feasible, &answer.nodes));
    let is_inconsistent = last.0 == revision && last.1 != digest;
    revision.clone_into(&mut last.0);
    last.1 = digest;
    let faults = [
        (answer.error.is_some(), "a valid query was refused"),
        (answer.nodes.len() != answer.feasible.min(LIMIT) as usize, "the nodes returned do not match the count"),
        (
            !answer.nodes.is_sorted_by(|a, b| a < b) || answer.nodes.iter().any(|(Reverse(score), _)| *score > 500),
            "the nodes are out of order or out of range",
        ),
        (
            case.only.as_ref().is_some_and(|only| answer.nodes.iter().any(|(_, name)| name != only)),
            "a pod that allows one node was given another",
        ),
        (is_inconsistent, "one revision gave two answers to one query"),
    ];
    faults.into_iter().find(|(is_present, _)| *is_present).map_or(Ok(()), |(_, fault)| Err(fault))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_wrong_answer_is_caught() {
        let answer = |feasible, nodes: &[(u32, &str)]| QueryResult {
            feasible,
            nodes: nodes.iter().map(|(score, name)| (Reverse(*score), name.to_string())).collect(),
            error: None,
        };
        let case = |only: Option<&str>| Case { pod: latest::Pod::default(), only: only.map(String::from) };
        let mut last = (String::new(), 0);
        assert_eq!(check(&case(None), &answer(2, &[(500, "b"), (300, "a")]), "1", &mut last), Ok(()));
        assert!(
            check(&case(None), &answer(2, &[(500, "a"), (300, "b")]), "1", &mut last)
                .unwrap_err()
                .contains("two answers")
        );
        assert!(
            check(&case(None), &answer(2, &[(300, "b"), (300, "a")]), "2", &mut last).unwrap_err().contains("order")
        );
        assert!(check(&case(None), &answer(3, &[(300, "a")]), "3", &mut last).unwrap_err().contains("count"));
        assert!(check(&case(Some("b")), &answer(1, &[(300, "a")]), "4", &mut last).unwrap_err().contains("another"));
    }
}
