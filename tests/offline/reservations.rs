//! Pods that are reserved and then undone leave the branch as it was.

use std::sync::Arc;

use berth::manifest::Input;
use berth::place::Rules;
use berth::simulate::{Batch, Branch, reserve};
use berth::source::dump;
use serde_json::{Value, json};

use crate::support::in_process::{as_pod, branch_of};
use crate::support::objects::*;
use crate::support::storage::{claim, storage_class, tied_to, volume};

fn branch(objects: &[Value]) -> Branch<'static> {
    let input = Input::new("cluster", list(&[&two_zones(), objects].concat()).to_string());
    branch_of(&dump::load([Ok(input.into())], Rules::All, &mut |_, _| {}).unwrap())
}

/// Reserves these numbers of pods together, and undoes that. Returns how many of each were made, and how many bound.
fn try_out(branch: &mut Branch<'_>, pods: &[(Value, u32)]) -> Vec<(usize, usize)> {
    let batch = |(spec, count): &(Value, u32)| {
        let pod = Arc::new(as_pod(&crate::support::merged(
            pod("p", spec.clone()),
            &json!({"metadata": {"labels": {"app": "p"}}}),
        )));
        Batch { is_created: false, ..Batch::probe(pod, *count) }
    };
    let reservation = reserve(branch, pods.iter().map(batch)).unwrap();
    let counts = reservation.batches.iter().map(|started| (started.members.len(), started.slots().count())).collect();
    reservation.undo(branch);
    counts
}

#[test]
fn batches_compete_for_room_quota_and_domains_and_give_all_of_it_back() {
    let branch = &mut branch(&[quota("few", json!({"pods": "7"})), running("old", "a", cpu("1"))]);
    for _ in 0..2 {
        assert_eq!(try_out(branch, &[(cpu("2"), 4), (cpu("1"), 4)]), [(4, 3), (2, 1)]);
        assert_eq!(try_out(branch, &[(apart("p", HOSTNAME), 3)]), [(3, 2)]);
        assert_eq!(try_out(branch, &[(cpu("1"), 9)]), [(6, 6)]);
    }
}

#[test]
fn a_volume_that_a_reservation_has_bound_is_free_again() {
    let manual = json!({"provisioner": "kubernetes.io/no-provisioner"});
    let class = crate::support::merged(storage_class("local", ""), &manual);
    let claims = ["one", "two"].map(|name| claim(name, Some("local"), "1Gi"));
    let branch = &mut branch(&[&[class, tied_to(volume("pv", "local", "1Gi"), ZONE, "a")], &claims[..]].concat());
    for [first, second] in [["one", "two"], ["two", "one"]] {
        assert_eq!(try_out(branch, &[(mounting(first), 1), (mounting(second), 1)]), [(1, 1), (1, 0)]);
    }
}

#[test]
fn the_victims_of_a_reservation_come_back() {
    let branch = &mut branch(&[running("low-a", "a", cpu("4")), running("low-b", "b", cpu("4"))]).preempting();
    assert_eq!(try_out(branch, &[(all(&[cpu("3"), json!({"priority": 9})]), 3)]), [(3, 2)]);
    assert_eq!((branch.cluster().pods().len(), branch.preemption.log.done.len()), (3, 0));
    assert_eq!(try_out(branch, &[(cpu("1"), 1)]), [(1, 0)]);
}
