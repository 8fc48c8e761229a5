//! The dry run of one pod for each workload, as its controller would send it.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::api_server::{Call, Status, Verb};
use super::session::{Input, Session, changes};
use super::trust::Rehearsal;
use super::{stand_in, words};
use crate::admit::interceptors::{self, Request};
use crate::admit::pod_security::Standard;
use crate::admit::{self, Admitted, Replica};
use crate::index::{Cluster, Coverage};
use crate::kinds::{self, Kind, Namespace};
use crate::lint::Entry;
use crate::lint::applying::has_namespace;
use crate::manifest::{Secrets, Tree};
use crate::model::{
    DryRun, LabelSelector, Labels, Mutation, Name, NotChecked, PodSpec, Refuser, Rule, Workload, WorkloadKind,
};

/// For a what-if. The replacements of further controllers are left to the model.
const MOST_REPLACEMENTS: usize = 100;
const MOST_PODS: usize = 2000;
/// How many stand-ins are tried for one pod.
const MOST_STAND_INS: usize = 50;
/// No controller has this uid, and a dry run stores no reference to it.
const NO_UID: &str = "00000000-0000-0000-0000-000000000000";

/// The objects that a pod names, each with the fields that stand or fall with it.
const REFERENCES: [(Rule, Kind, &[&str]); 3] = [
    (Rule::ServiceAccount, Kind::ServiceAccount, &["serviceAccountName", "serviceAccount"]),
    (Rule::Priority, Kind::PriorityClass, &["priorityClassName", "priority", "preemptionPolicy"]),
    (Rule::RuntimeClass, Kind::RuntimeClass, &["runtimeClassName", "overhead"]),
];

struct Subject<'a> {
    workload: &'a Workload,
    /// The whole of it, as it is stored or else as it was written.
    object: Json,
    /// Nothing else has judged the unknown fields of a bare Pod.
    is_strict: bool,
}

struct Question<'a> {
    workload: &'a Workload,
    is_strict: bool,
    pod: Json,
    labels: Labels,
    /// Its own, or the one that stands in for that.
    namespace: Name,
    /// The namespace is the pod's own, and the input leaves it as it is.
    is_at_home: bool,
    /// The rules of the references that were taken out of the pod, since the input has yet to create their objects.
    left_out: Vec<Rule>,
    /// The rules of the references whose objects the input deletes.
    outlived: Vec<Rule>,
}

/// Gives each valid entry the answer for its pod.
pub(in crate::advise) fn ask_about_input_pods(session: &mut Session<'_>, entries: &mut [Entry], input: Input<'_>) {
    let makes_pods = |entry: &Entry| {
        let is_stored_pod = entry.workload.kind == WorkloadKind::Pod && entry.is_accepted;
        entry.is_valid() && entry.has_template && !entry.workload.is_partial && !is_stored_pod
    };
    let mut asked: Vec<&mut Entry> = entries.iter_mut().filter(|entry| makes_pods(entry)).collect();
    if asked.len() > MOST_PODS {
        session.note_gap(format!("Berth asks about no more than {MOST_PODS} pods"));
        asked.truncate(MOST_PODS);
    }
    let subjects = Vec::from_iter(asked.iter().map(|entry| Subject {
        workload: &entry.workload,
        object: entry.stored.clone().filter(|_| entry.is_accepted).unwrap_or_else(|| entry.tree.to_json()),
        is_strict: entry.workload.kind == WorkloadKind::Pod && !entry.has_meant_strays,
    }));
    let answers = ask(session, &subjects, input);
    for (entry, answer) in asked.into_iter().zip(answers) {
        entry.workload.dry_run = answer.map(Arc::new);
    }
}

/// The `controllers` of a cluster that there is an answer for, each with it. Their whole templates are read first.
pub(in crate::advise) fn ask_about_replacements(
    session: &mut Session<'_>,
    mut controllers: Vec<(Kind, &Workload)>,
) -> Vec<(Kind, Workload)> {
    if controllers.len() > MOST_REPLACEMENTS {
        session.note_gap(format!("Berth asks about no more than {MOST_REPLACEMENTS} distinct replacements"));
        controllers.truncate(MOST_REPLACEMENTS);
    }
    let read = |(kind, workload): &(Kind, &Workload)| {
        Call::new(kind.api_version(), kind.plural(), &workload.namespace, Verb::Get { name: workload.name.clone() })
    };
    let replies = session.send(&Vec::from_iter(controllers.iter().map(read)));
    let (mut kinds, mut subjects) = (Vec::new(), Vec::new());
    for ((kind, workload), reply) in controllers.into_iter().zip(replies) {
        if let Some(Ok(object)) = reply {
            kinds.push(kind);
            subjects.push(Subject { workload, object, is_strict: false });
        }
    }
    let cluster = session.cluster.clone();
    let answers = ask(session, &subjects, Input { objects: &[], after: &cluster });
    let mut answered = Vec::new();
    for ((kind, Subject { workload, .. }), answer) in kinds.into_iter().zip(subjects).zip(answers) {
        answered.extend(answer.map(|answer| (kind, Workload { dry_run: Some(Arc::new(answer)), ..workload.clone() })));
    }
    answered
}

fn ask(session: &mut Session<'_>, subjects: &[Subject<'_>], input: Input<'_>) -> Vec<Option<DryRun>> {
    let mut answers = vec![None; subjects.len()];
    let mut questions = Vec::new();
    for (position, subject) in subjects.iter().enumerate() {
        questions.extend(question(&session.cluster, subject, input, false).map(|question| (position, question)));
    }
    let mut second_questions = Vec::new();
    for ((position, question), reply) in questions.iter().zip(send(session, &questions)) {
        let Some(reply) = reply else { continue };
        // A full quota hides what webhooks would add, which a namespace with no quota shows.
        let is_hidden = reply.as_ref().is_err_and(|status| Refuser::of(&status.message) == Refuser::ResourceQuota);
        let met = interceptors::matching(&session.cluster, question.request(&question.namespace));
        if is_hidden && met.iter().any(|found| found.mutates) {
            second_questions.extend(
                self::question(&session.cluster, &subjects[*position], input, true).map(|again| (*position, again)),
            );
        }
        answers[*position] = answer(session, question, reply, input);
    }
    for ((position, question), reply) in second_questions.iter().zip(send(session, &second_questions)) {
        if let Some((Ok(pod), first)) = reply.zip(answers[*position].as_mut()) {
            let second = accepted(&session.cluster, question, Some(&pod), input);
            first.mutation = second.mutation;
            first.interceptors.extend(second.interceptors);
        }
    }
    session.pods_asked += answers.iter().flatten().filter(|answer| !answer.is_inconclusive).count() as u32;
    answers
}

fn send(session: &mut Session<'_>, questions: &[(usize, Question<'_>)]) -> Vec<Option<Result<Json, Status>>> {
    let call = |(_, question): &(usize, Question<'_>)| Call {
        is_strict: question.is_strict,
        ..Call::new("v1", "pods", &question.namespace, Verb::Create { object: question.pod.clone() })
    };
    session.send(&Vec::from_iter(questions.iter().map(call)))
}

/// `None` if no namespace can stand in for the workload's own.
fn question<'a>(
    cluster: &Cluster,
    subject: &Subject<'a>,
    input: Input<'_>,
    avoids_quota: bool,
) -> Option<Question<'a>> {
    let Subject { workload, ref object, is_strict } = *subject;
    let labels = Labels::clone(&admit::admit(cluster, workload, Replica::FIRST).pod.labels);
    let (pod, namespace) = (pod_of(workload, object, &labels)?, workload.namespace.clone());
    let [before, after] = [cluster, input.after].map(|cluster| cluster.catalog().get::<Namespace>("", &namespace));
    let is_at_home = match has_namespace(cluster, &namespace) {
        Some(exists) => exists && (before == after || before.is_none()) && !avoids_quota,
        None => !avoids_quota,
    };
    let (left_out, outlived) = Default::default();
    let mut question = Question { workload, is_strict, pod, labels, namespace, is_at_home, left_out, outlived };
    let spec = &workload.template.spec;
    let names = [&spec.service_account, &spec.priority_class, &spec.runtime_class];
    for ((rule, kind, fields), name) in REFERENCES.into_iter().zip(names) {
        let Some(name) = name else { continue };
        let scope = if kind.info().is_namespaced { workload.namespace.as_str() } else { "" };
        let [is_there, will_be] =
            [cluster, input.after].map(|cluster| cluster.catalog().object(kind, scope, name).is_some());
        // An operator makes the accounts of its own pods.
        let may_be_made = kind == Kind::ServiceAccount && matches!(workload.kind, WorkloadKind::Custom(_));
        if (!is_there && (will_be || may_be_made)) || (!is_at_home && !scope.is_empty()) {
            question.pod["spec"].as_object_mut()?.retain(|key, _| !fields.contains(&key.as_str()));
            question.left_out.push(rule);
        } else if is_there && !will_be {
            question.outlived.push(rule);
        }
    }
    if is_at_home {
        return Some(question);
    }
    for candidate in stand_in::candidates(cluster, input.after, question.request(&workload.namespace))
        .into_iter()
        .take(MOST_STAND_INS)
    {
        question.namespace = candidate.clone();
        let has_quota = cluster.catalog().has(Kind::ResourceQuota, candidate);
        if !(avoids_quota && has_quota)
            && question.modelled(cluster).refusals.is_empty()
            && !question.breaks_pod_security(cluster)
        {
            return Some(question);
        }
    }
    None
}

fn pod_of(workload: &Workload, object: &Json, labels: &Labels) -> Option<Json> {
    let template = workload.kind.template_path().iter().try_fold(object, |json, key| json.get(key))?;
    let mut spec = template.get("spec").filter(|spec| spec.is_object())?.clone();
    let mut metadata = json!({"generateName": format!("{}-", workload.name.trim_end_matches(['-', '.'])), "labels": labels, "annotations": template["metadata"]["annotations"]});
    let (api_version, owner) = match &workload.kind {
        WorkloadKind::Pod | WorkloadKind::PodTemplate => {
            return Some(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        }
        WorkloadKind::Deployment => ("apps/v1", "ReplicaSet"),
        WorkloadKind::CronJob => ("batch/v1", "Job"),
        kind => (object["apiVersion"].as_str().unwrap_or("apps/v1"), kind.as_ref()),
    };
    let uid = object["metadata"]["uid"].as_str().unwrap_or(NO_UID);
    metadata["ownerReferences"] = json!([{"apiVersion": api_version, "kind": owner, "name": workload.name.as_str(), "uid": uid, "controller": true}]);
    let pod_name = admit::stateful_name(workload, 0);
    let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
    for claim in &workload.claim_templates {
        let name = claim.name.as_str();
        let volume = json!({"name": name, "persistentVolumeClaim": {"claimName": format!("{name}-{pod_name}")}});
        match volumes.iter_mut().find(|volume| volume["name"] == name) {
            Some(shadowed) => *shadowed = volume,
            None => volumes.push(volume),
        }
    }
    spec["volumes"] = volumes.into();
    if workload.kind == WorkloadKind::StatefulSet {
        spec["hostname"] = pod_name.as_str().into();
        spec["subdomain"] = workload.service_name.as_deref().into();
    }
    Some(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}

impl Question<'_> {
    fn request<'r>(&'r self, namespace: &'r str) -> Request<'r> {
        let name = (self.workload.kind == WorkloadKind::Pod).then_some(self.workload.name.as_str());
        Request { name, ..Request::for_pod(namespace, &self.labels) }
    }

    fn rehearsal<'r>(&'r self, cluster: &'r Cluster, input: Input<'r>) -> Rehearsal<'r> {
        let (asked, real) = (self.request(&self.namespace), self.request(&self.workload.namespace));
        Rehearsal { cluster, input, asked, real, left_out: &self.left_out }
    }

    /// What the model makes of the pod that is sent, where it is sent.
    fn modelled(&self, cluster: &Cluster) -> Admitted {
        let (as_sent, _) = kinds::read_submitted(&Tree::from_json(&self.pod), &WorkloadKind::Pod, &self.namespace);
        admit::admit(cluster, &as_sent, Replica::FIRST)
    }

    fn breaks_pod_security(&self, cluster: &Cluster) -> bool {
        let standard = Standard::of(&cluster.catalog().namespace_labels(&self.namespace));
        standard.is_some_and(|standard| {
            !standard.violations(&self.modelled(cluster).pod.spec, cluster.release()).is_empty()
        })
    }
}

fn answer(
    session: &mut Session<'_>,
    question: &Question<'_>,
    reply: Result<Json, Status>,
    input: Input<'_>,
) -> Option<DryRun> {
    let (cluster, workload) = (&session.cluster, question.workload);
    let status = match reply {
        Ok(pod) => return Some(accepted(cluster, question, Some(&pod), input)),
        Err(status) if status.silent_webhook().is_some() => {
            return Some(DryRun { is_inconclusive: true, ..DryRun::default() });
        }
        Err(status) => status,
    };
    let tree = Tree::from_json(&question.pod);
    let mut problem =
        words::problems(&status, &Secrets::of(&tree).and(session.live.secrets).unless_shown_in(&tree)).swap_remove(0);
    problem.field = problem.field.strip_prefix("spec.").unwrap_or_default().to_owned();
    let refuser = Refuser::of(&status.message);
    let is_changed = |kind: Kind| changes(cluster, input, kind, &workload.namespace);
    let is_modelled = match refuser {
        // The model knows how much the rest of the input and the old pods give back, and the server does not.
        Refuser::ResourceQuota => {
            let may_gain = cluster.pods_in(&workload.namespace).next().is_some() || is_changed(Kind::ResourceQuota);
            if cluster.why_unknown(Kind::ResourceQuota).is_none() || may_gain || !question.is_at_home {
                return Some(accepted(cluster, question, None, input));
            }
            false
        }
        // A namespace has its default account within moments.
        Refuser::ServiceAccount
            if question.pod["spec"]["serviceAccountName"].as_str().is_none_or(|name| name == "default") =>
        {
            return None;
        }
        Refuser::LimitRange | Refuser::ResourceQuotaDemand
            if !question.is_at_home || is_changed(Kind::LimitRange) || is_changed(Kind::ResourceQuota) =>
        {
            session.note_gap("a pod was refused over a LimitRange or a quota that will not hold for it".to_owned());
            return None;
        }
        Refuser::PodSecurity if question.is_at_home => question.breaks_pod_security(cluster),
        // Where no label sets a level, the cluster's own default refuses the pod.
        Refuser::PodSecurity
            if has_level(cluster, &question.namespace) || has_level(input.after, &workload.namespace) =>
        {
            return None;
        }
        Refuser::ServiceAccount
        | Refuser::PriorityClass
        | Refuser::RuntimeClass
        | Refuser::LimitRange
        | Refuser::ResourceQuotaDemand => !question.modelled(cluster).refusals.is_empty(),
        Refuser::PodSecurity | Refuser::AdmissionWebhook | Refuser::AdmissionPolicy | Refuser::Other => false,
    };
    if is_modelled {
        return Some(DryRun { wording: Some((refuser, problem.message)), ..DryRun::default() });
    }
    let Some(why) = question.rehearsal(cluster, input).why_in_doubt(&status.message) else {
        return Some(DryRun { refusal: Some(problem), ..DryRun::default() });
    };
    let rule = if refuser == Refuser::AdmissionWebhook { Rule::AdmissionWebhook } else { Rule::AdmissionPolicy };
    let doubt = NotChecked::new(rule, format!("a dry run of the pod was refused, but {why}: {problem}"));
    // With its namespace still to come, nothing has been learnt of the pod.
    let inconclusive = DryRun { doubt: Some(doubt), is_inconclusive: true, ..DryRun::default() };
    (status.code != Status::NOT_FOUND).then_some(inconclusive)
}

fn has_level(cluster: &Cluster, namespace: &str) -> bool {
    cluster.catalog().namespace_labels(namespace).contains_key(admit::pod_security::ENFORCE_LABEL)
}

/// For a pod that has passed every webhook and policy. `returned` is `None` where a quota has hidden it.
fn accepted(cluster: &Cluster, question: &Question<'_>, returned: Option<&Json>, input: Input<'_>) -> DryRun {
    let mut dry_run = DryRun { covers_unlisted: question.is_at_home && returned.is_some(), ..DryRun::default() };
    // An injector such as Linkerd's reads the annotations of the namespace itself.
    let misses_annotations = !question.is_at_home && has_own_annotations(input, &question.workload.namespace);
    for found in question.rehearsal(cluster, input).witnesses() {
        let is_unseen =
            (found.mutates && returned.is_none()) || (misses_annotations && found.rule == Rule::AdmissionWebhook);
        if !is_unseen {
            dry_run.interceptors.push(found.interceptor.name.clone());
        }
    }
    if question.is_at_home {
        dry_run.settled = vec![Rule::PodSecurity, Rule::ServiceAccount];
        if returned.is_some() {
            dry_run.settled.extend([Rule::LimitRanger, Rule::PodNodeSelector, Rule::PodTolerationRestriction]);
            dry_run.settled.extend([Rule::Priority, Rule::RuntimeClass]);
        }
        // Where the API server knows no RuntimeClasses it admits any name, and a kubelet then cannot run the pod.
        let is_unjudged =
            |rule: &Rule| *rule == Rule::RuntimeClass && cluster.coverage(Kind::RuntimeClass) == Coverage::NotServed;
        dry_run.settled.retain(|rule| {
            !question.left_out.contains(rule) && !question.outlived.contains(rule) && !is_unjudged(rule)
        });
    }
    if let Some(Ok(returned)) = returned.map(|pod| kinds::read_pod(&Tree::from_json(pod))) {
        let expected = question.modelled(cluster).pod;
        let mut returned_spec = unmerged(&returned.spec);
        returned_spec.steering.node_name = returned.node.as_deref().map(str::to_owned);
        dry_run.mutation = Some(Mutation {
            expected: unmerged(&expected.spec),
            returned: returned_spec,
            expected_labels: Labels::clone(&expected.labels),
            returned_labels: Labels::clone(&returned.labels),
        });
    }
    dry_run
}

fn has_own_annotations(input: Input<'_>, namespace: &str) -> bool {
    let is_bookkeeping = |key: &str| {
        ["helm.sh/", "argoproj.io/", "kubernetes.io/", "fluxcd.io/"].iter().any(|domain| key.contains(domain))
    };
    let objects = input.objects.iter().filter(|given| given.is(Kind::Namespace) && given.key.name == namespace);
    objects
        .filter_map(|given| given.tree.at(&["metadata", "annotations"]))
        .flat_map(Tree::entries)
        .any(|(key, _)| !is_bookkeeping(key))
}

/// `spec` before the API server has added the pod's own labels to its selectors, since each revision has other labels.
fn unmerged(spec: &PodSpec) -> PodSpec {
    let strip = |selector: &mut Option<LabelSelector>, keys: &[String]| {
        if let Some(selector) = selector {
            selector.expressions.retain(|expression| !keys.iter().any(|key| key == expression.key()));
        }
    };
    let mut spec = spec.clone();
    for term in spec.pod_terms_mut() {
        strip(&mut term.selector, &term.match_label_keys);
        strip(&mut term.selector, &term.mismatch_label_keys);
    }
    for constraint in &mut spec.spread {
        strip(&mut constraint.selector, &constraint.match_label_keys);
    }
    spec
}
