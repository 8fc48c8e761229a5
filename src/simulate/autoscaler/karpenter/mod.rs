//! Karpenter. Its rules are not the scheduler's: a pool offers sets of label values, and each pod narrows them.

mod batch;
mod claim;
mod launch;
mod machines;
mod spare_room;
mod topology;
mod volumes;
mod wants;

pub(super) use batch::{answers, plan};
pub(super) use launch::{add_aliases, nearest_node};
