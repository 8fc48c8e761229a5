//! The kubectl lines of fixes, read back so that they can be tried.

use serde_json::Value as Json;

use super::kubectl::Patch;
use super::node_commands::Step;
use crate::api::latest::Fix;
use crate::index::Cluster;
use crate::kinds::{Kind, Object, ResourceQuota, ServiceAccount};
use crate::manifest::Tree;
use crate::model::{Key, Node, Reference};
use crate::simulate::Branch;

/// Fixes for these have a command and no patch.
const CLUSTER_KINDS: [Kind; 4] = [Kind::Node, Kind::NodePool, Kind::ResourceQuota, Kind::ServiceAccount];
const NOT_A_FIX: &str = "this is not the line of a fix. Those patch a workload, a quota or a NodePool, create a ServiceAccount, \
delete Pending pods, uncordon or label nodes, or remove a taint. To try any other line, paste it as a runbook";

/// What one line does.
pub enum Remedy {
    Nodes(Vec<String>, Step),
    CreateAccount(Key),
    /// With their namespace. They must be Pending, since only a runbook follows what an eviction sets off.
    DeletePods(String, Vec<String>),
    Patch(ObjectPatch),
}

pub struct ObjectPatch {
    pub object: Reference,
    pub namespace: String,
    /// A merge patch is an object, and a JSON patch a list.
    changes: Json,
}

/// The lines that try `fix`. `None` for one that changes no rule and no room, such as resuming a workload.
pub fn lines_of(fix: &Fix) -> Option<String> {
    let target = fix.target.as_ref()?;
    if fix.patch.is_some() || !fix.json_patch.is_empty() {
        let patch = Patch::of(fix).command(target)?;
        // Any other command makes its object anew, which a trial does by itself.
        let deletes_pods = |command: &&String| command.starts_with(&format!("{patch} && kubectl delete pod "));
        return Some(fix.command.as_ref().filter(deletes_pods).cloned().unwrap_or(patch));
    }
    fix.command.clone().filter(|_| CLUSTER_KINDS.iter().any(|kind| kind.as_str() == target.kind))
}

impl Remedy {
    /// For one line, which may join several commands with `&&`. `namespace` is for those that name none.
    pub fn parse(line: &str, namespace: &str) -> Result<Vec<Self>, String> {
        let words = shlex::split(line).ok_or("a quote is not closed")?;
        let commands = words.split(|word| word == "&&").filter(|command| !command.is_empty());
        commands.map(|command| Self::parse_command(command, namespace)).collect()
    }

    fn parse_command(words: &[String], namespace: &str) -> Result<Self, String> {
        let (mut operands, mut namespace, mut patch, mut patch_type) = (Vec::new(), namespace, None, "");
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            match word {
                "-n" => namespace = words.next().ok_or(NOT_A_FIX)?,
                "-p" => patch = words.next(),
                "--type=merge" | "--type=json" => patch_type = word,
                "--" | "--overwrite" | "--ignore-not-found" => {}
                _ if word.starts_with('-') => return Err(NOT_A_FIX.to_owned()),
                _ => operands.push(word),
            }
        }
        let on_nodes = |nodes: &[&str], step: Option<Step>| match step {
            Some(step) if !nodes.is_empty() => Ok(Self::Nodes(nodes.iter().map(ToString::to_string).collect(), step)),
            _ => Err(NOT_A_FIX.to_owned()),
        };
        match (&operands[..], patch) {
            (["kubectl", "uncordon", nodes @ ..], None) => on_nodes(nodes, Some(Step::Uncordon)),
            (["kubectl", "taint", "nodes", nodes @ .., spec], None) => on_nodes(nodes, Step::untaint(spec)),
            (["kubectl", "label", "nodes", nodes @ .., spec], None) => on_nodes(nodes, Step::label(spec)),
            (["kubectl", "create", "serviceaccount", name], None) => Ok(Self::CreateAccount(Key::new(namespace, name))),
            (["kubectl", "delete", "pod", names @ ..], None) => {
                Ok(Self::DeletePods(namespace.to_owned(), names.iter().map(ToString::to_string).collect()))
            }
            (["kubectl", "patch", kind, name], Some(patch)) => {
                let changes: Json = serde_json::from_str(patch).map_err(|cause| format!("the patch: {cause}"))?;
                if patch_type != if changes.is_array() { "--type=json" } else { "--type=merge" } {
                    return Err("a patch needs --type=merge, or --type=json if it is a list".to_owned());
                }
                let (object, namespace) = (Reference::new(kind, name), namespace.to_owned());
                Ok(Self::Patch(ObjectPatch { object, namespace, changes }))
            }
            _ => Err(NOT_A_FIX.to_owned()),
        }
    }

    /// Empty where it is about none.
    pub fn namespace(&self) -> &str {
        match self {
            Self::CreateAccount(key) => &key.namespace,
            Self::DeletePods(namespace, _) => namespace,
            Self::Patch(patch) if !patch.object.is_of_kind(Kind::NodePool.as_str()) => &patch.namespace,
            _ => "",
        }
    }

    /// Returns the patch that is left to apply, if it is for a workload.
    pub fn apply(&self, branch: &mut Branch<'_>) -> Result<Option<&ObjectPatch>, String> {
        match self {
            Self::Nodes(names, step) => {
                let mut nodes = Vec::new();
                for name in names {
                    let node =
                        branch.cluster().nodes().named(name).ok_or_else(|| format!("node {name:?} not found"))?;
                    let mut node = Node::clone(node);
                    step.apply(&mut node);
                    nodes.push(node);
                }
                branch.put_nodes(nodes);
            }
            Self::CreateAccount(key) => {
                branch.put_object(Kind::ServiceAccount, key, Object::ServiceAccount(ServiceAccount.into()));
            }
            Self::DeletePods(namespace, names) => {
                for name in names {
                    if branch.evict(&Key::new(namespace, name)).is_some_and(|pod| pod.node.is_some()) {
                        return Err(format!("pod {name} has a node; to try deleting it, paste the line as a runbook"));
                    }
                }
            }
            Self::Patch(patch) => {
                let kinds = [Kind::NodePool, Kind::ResourceQuota];
                let Some(kind) = kinds.into_iter().find(|kind| patch.object.is_of_kind(kind.as_str())) else {
                    return Ok(Some(patch));
                };
                let key = Key::new(self.namespace(), &patch.object.name);
                let object = patch.stored(branch.cluster(), kind, &key)?.ok_or_else(|| patch.not_found())?;
                branch.put_object(kind, &key, object);
            }
        }
        Ok(None)
    }
}

impl ObjectPatch {
    pub fn apply(&self, object: &mut Json) -> Result<(), String> {
        if self.changes.is_object() {
            json_patch::merge(object, &self.changes);
            return Ok(());
        }
        let operations: json_patch::Patch =
            serde_json::from_value(self.changes.clone()).map_err(|cause| format!("the patch: {cause}"))?;
        // A copy may double the object, again and again.
        if operations.iter().any(|operation| matches!(operation, json_patch::PatchOperation::Copy(_))) {
            return Err("the patch has a copy, which no fix has".to_owned());
        }
        json_patch::patch(object, &operations).map_err(|cause| format!("the patch does not apply: {cause}"))
    }

    pub fn not_found(&self) -> String {
        format!("there is no {} {:?} to patch", self.object.kind, self.object.name)
    }

    /// A NodePool or a quota of the cluster, once it is patched.
    fn stored(&self, cluster: &Cluster, kind: Kind, key: &Key) -> Result<Option<Object>, String> {
        let read = |mut written: Json| {
            self.apply(&mut written)?;
            kind.read(key, &Tree::from_json(&written)).map_err(|problem| problem.to_string())
        };
        match cluster.catalog().object(kind, &key.namespace, &key.name) {
            Some(Object::NodePool(pool)) => read(pool.written.clone()),
            Some(Object::ResourceQuota(old)) => match read(old.hard_limits())? {
                Some(Object::ResourceQuota(new)) => {
                    let quota = ResourceQuota { hard: new.hard.clone(), ..ResourceQuota::clone(old) };
                    Ok(Some(Object::ResourceQuota(quota.into())))
                }
                _ => Ok(None),
            },
            _ => Ok(None),
        }
    }
}
