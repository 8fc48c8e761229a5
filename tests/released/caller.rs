//! A program written against the first release. It names every field and variant of `berth::v1`, and makes every call.

use std::collections::BTreeMap;

use berth::v1::placement_client::PlacementClient;
use berth::v1::query::Subject;
use berth::v1::what_if_request::Change;
use berth::v1::*;

/// Asks a server of the demo cluster one question of each kind, and returns the gist of each answer.
pub async fn ask(url: String) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    let mut client = PlacementClient::connect(url).await?;
    let pod = Pod { node_selector: [("pool".into(), "spot".into())].into(), ..Default::default() };
    let queries = vec![Query { subject: Some(Subject::Pod(pod)), candidates: None }];
    let request = FilterRequest { queries: queries.clone(), limit: None, all_nodes: true, rules: Rules::Node.into() };
    let FilterResponse { results: filtered, revision: _, stale } = client.filter(request).await?.into_inner();
    let request = ScoreRequest { queries, limit: Some(1), all_nodes: false, rules: Rules::Node.into() };
    let scored = client.score(request).await?.into_inner();
    let ScoredNode { name, score } = &scored.results[0].nodes[0];

    let text = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}";
    let documents = vec![Document { name: "pod.yaml".into(), text: text.into() }];
    let checked = client.check(CheckRequest { documents, ..Default::default() }).await?.into_inner();
    let explained = client.explain(ExplainRequest { all_namespaces: true, ..Default::default() }).await?.into_inner();
    let change = Some(Change::Drain(Drain { ignore_daemonsets: false, delete_emptydir_data: false, force: false }));
    let request = WhatIfRequest { nodes: vec!["db-a".into()], change, ..Default::default() };
    let drained = client.what_if(request).await?.into_inner();
    let audited =
        client.audit(AuditRequest { namespace: String::new(), rules: 0, allow: Vec::new() }).await?.into_inner();
    Ok(vec![
        format!("{} {stale}", filtered[0].nodes.join(",")),
        format!("{name} {score}"),
        checked.workloads[0].verdict.clone(),
        explained.workloads[0].verdict.clone(),
        drained.blocked[0].node.clone(),
        audited.pools.join(","),
    ])
}

/// Compiles only while no variant has come or gone.
pub fn match_everything(subject: Subject, change: Change, rules: Rules) -> [u8; 3] {
    [
        match subject {
            Subject::Pod(Pod { .. }) => 0,
            Subject::Manifest(String { .. }) => 1,
        },
        match change {
            Change::Taint(EditNodes { .. }) | Change::Label(EditNodes { .. }) => 0,
            Change::Cordon(Cordon {}) | Change::Drain(Drain { .. }) | Change::Remove(Remove {}) => 1,
        },
        match rules {
            Rules::Unspecified | Rules::Node => 0,
            Rules::All => 1,
        },
    ]
}

/// Compiles only while no field has come, gone or changed its type.
pub fn build_everything() {
    let _ = Pod {
        namespace: <String>::default(),
        labels: <BTreeMap<String, String>>::default(),
        tolerations: <Vec<Toleration>>::default(),
        node_selector: <BTreeMap<String, String>>::default(),
        affinity: <Option<Affinity>>::default(),
        node_name: <String>::default(),
    };
    let _ = Toleration {
        key: <String>::default(),
        operator: <String>::default(),
        value: <String>::default(),
        effect: <String>::default(),
        toleration_seconds: <Option<i64>>::default(),
    };
    let _ = Affinity { node_affinity: <Option<NodeAffinity>>::default() };
    let _ = NodeAffinity {
        required_during_scheduling_ignored_during_execution: <Option<NodeSelector>>::default(),
        preferred_during_scheduling_ignored_during_execution: <Vec<PreferredSchedulingTerm>>::default(),
    };
    let _ = NodeSelector { node_selector_terms: <Vec<NodeSelectorTerm>>::default() };
    let _ = PreferredSchedulingTerm { weight: <i32>::default(), preference: <Option<NodeSelectorTerm>>::default() };
    let _ = NodeSelectorTerm {
        match_expressions: <Vec<NodeSelectorRequirement>>::default(),
        match_fields: <Vec<NodeSelectorRequirement>>::default(),
    };
    let _ = NodeSelectorRequirement {
        key: <String>::default(),
        operator: <String>::default(),
        values: <Vec<String>>::default(),
    };
    let _ = NotChecked { rule: <String>::default(), message: <String>::default() };
    let _ = Finding {
        code: <String>::default(),
        severity: <String>::default(),
        message: <String>::default(),
        object: <String>::default(),
        file: <Option<String>>::default(),
        line: <Option<u32>>::default(),
        excerpt: <Option<String>>::default(),
        source: <Option<String>>::default(),
    };
    let _ = WorkloadReport {
        kind: <String>::default(),
        namespace: <String>::default(),
        name: <String>::default(),
        verdict: <String>::default(),
        replicas: <u32>::default(),
        placeable: <u32>::default(),
        placeable_exact: <bool>::default(),
        feasible_nodes: <u32>::default(),
        total_nodes: <u32>::default(),
        scheduler_message: <Option<String>>::default(),
        nodes: <Vec<NodeReport>>::default(),
        fixes: <Vec<Fix>>::default(),
        not_checked: <Vec<NotChecked>>::default(),
        pools: <Vec<PoolReport>>::default(),
        daemon_set: <Option<DaemonCoverage>>::default(),
        file: <Option<String>>::default(),
        line: <Option<u32>>::default(),
        source: <Option<String>>::default(),
    };
    let _ = NodeReport {
        name: <String>::default(),
        feasible: <bool>::default(),
        scores: <BTreeMap<String, u32>>::default(),
        reasons: <Vec<Reason>>::default(),
    };
    let _ = Reason {
        rule: <String>::default(),
        message: <String>::default(),
        key: <Option<String>>::default(),
        hint: <Option<String>>::default(),
        nodes: <Option<u32>>::default(),
    };
    let _ = PoolReport {
        name: <String>::default(),
        nodes: <u32>::default(),
        feasible_nodes: <u32>::default(),
        examples: <Vec<String>>::default(),
        reasons: <Vec<Reason>>::default(),
        score: <Option<u32>>::default(),
        preferences: <Vec<String>>::default(),
    };
    let _ = Fix {
        summary: <String>::default(),
        patch: <Option<prost_types::Struct>>::default(),
        yaml: <Option<String>>::default(),
        command: <Option<String>>::default(),
        feasible_nodes: <u32>::default(),
        placeable: <u32>::default(),
        caution: <Option<String>>::default(),
    };
    let _ = DaemonCoverage {
        covered: <Vec<String>>::default(),
        skipped: <Vec<NodeGroup>>::default(),
        pending: <Vec<NodeGroup>>::default(),
    };
    let _ = NodeGroup { nodes: <Vec<String>>::default(), reasons: <Vec<Reason>>::default() };
    let _ = Eviction {
        namespace: <String>::default(),
        name: <String>::default(),
        node: <String>::default(),
        after_seconds: <u32>::default(),
        outcome: <String>::default(),
        reason: <String>::default(),
        to_node: <Option<String>>::default(),
        detail: <Option<String>>::default(),
    };
    let _ = AffectedPod {
        namespace: <String>::default(),
        name: <String>::default(),
        node: <String>::default(),
        reason: <String>::default(),
    };
    let _ = WorkloadChange {
        kind: <String>::default(),
        namespace: <String>::default(),
        name: <String>::default(),
        before: <u32>::default(),
        after: <u32>::default(),
    };
    let _ = GridRow {
        kind: <String>::default(),
        namespace: <String>::default(),
        name: <String>::default(),
        cells: <String>::default(),
    };
    let _ = Query { candidates: <Option<Candidates>>::default(), subject: <Option<query::Subject>>::default() };
    let _ = Candidates { names: <Vec<String>>::default() };
    let _ = QueryError { code: <String>::default(), field: <String>::default(), message: <String>::default() };
    let _ = FilterRequest {
        queries: <Vec<Query>>::default(),
        limit: <Option<u32>>::default(),
        all_nodes: <bool>::default(),
        rules: <i32>::default(),
    };
    let _ = FilterResponse {
        results: <Vec<FilterResult>>::default(),
        revision: <String>::default(),
        stale: <bool>::default(),
    };
    let _ = FilterResult {
        feasible_nodes: <u32>::default(),
        nodes: <Vec<String>>::default(),
        unknown_nodes: <Vec<String>>::default(),
        not_checked: <Vec<NotChecked>>::default(),
        error: <Option<QueryError>>::default(),
        scheduler_message: <String>::default(),
    };
    let _ = ScoreRequest {
        queries: <Vec<Query>>::default(),
        limit: <Option<u32>>::default(),
        all_nodes: <bool>::default(),
        rules: <i32>::default(),
    };
    let _ = ScoreResponse {
        results: <Vec<ScoreResult>>::default(),
        revision: <String>::default(),
        stale: <bool>::default(),
    };
    let _ = ScoreResult {
        feasible_nodes: <u32>::default(),
        nodes: <Vec<ScoredNode>>::default(),
        unknown_nodes: <Vec<String>>::default(),
        not_checked: <Vec<NotChecked>>::default(),
        error: <Option<QueryError>>::default(),
        scheduler_message: <String>::default(),
    };
    let _ = ScoredNode { name: <String>::default(), score: <u32>::default() };
    let _ = Document { name: <String>::default(), text: <String>::default() };
    let _ = CheckRequest {
        documents: <Vec<Document>>::default(),
        namespace: <String>::default(),
        rules: <i32>::default(),
        nodes: <bool>::default(),
        add_nodes: <Vec<Document>>::default(),
        values: <Vec<Document>>::default(),
        allow: <Vec<String>>::default(),
    };
    let _ = CheckResponse {
        workloads: <Vec<WorkloadReport>>::default(),
        findings: <Vec<Finding>>::default(),
        skipped: <u32>::default(),
        revision: <String>::default(),
        stale: <bool>::default(),
    };
    let _ = ExplainRequest {
        pod: <String>::default(),
        namespace: <String>::default(),
        all_namespaces: <bool>::default(),
        rules: <i32>::default(),
        nodes: <bool>::default(),
        allow: <Vec<String>>::default(),
    };
    let _ = WhatIfRequest {
        nodes: <Vec<String>>::default(),
        selector: <String>::default(),
        all: <bool>::default(),
        rules: <i32>::default(),
        allow: <Vec<String>>::default(),
        change: <Option<what_if_request::Change>>::default(),
    };
    let _ = EditNodes { specs: <Vec<String>>::default(), overwrite: <bool>::default() };
    let _ = Cordon {};
    let _ = Drain {
        ignore_daemonsets: <bool>::default(),
        delete_emptydir_data: <bool>::default(),
        force: <bool>::default(),
    };
    let _ = Remove {};
    let _ = WhatIfResponse {
        evictions: <Vec<Eviction>>::default(),
        blocked: <Vec<AffectedPod>>::default(),
        workloads: <Vec<WorkloadChange>>::default(),
        findings: <Vec<Finding>>::default(),
        not_checked: <Vec<NotChecked>>::default(),
        staying: <Vec<AffectedPod>>::default(),
        arriving: <Vec<AffectedPod>>::default(),
        nodes: <Vec<String>>::default(),
        revision: <String>::default(),
        stale: <bool>::default(),
    };
    let _ = AuditRequest { namespace: <String>::default(), rules: <i32>::default(), allow: <Vec<String>>::default() };
    let _ = AuditResponse {
        findings: <Vec<Finding>>::default(),
        pools: <Vec<String>>::default(),
        grid: <Vec<GridRow>>::default(),
        not_checked: <Vec<NotChecked>>::default(),
        revision: <String>::default(),
        stale: <bool>::default(),
    };
}
