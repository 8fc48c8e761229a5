//! Sorts thousands of objects as reports list them, without following a pointer for each comparison.

use std::hash::Hash;

use foldhash::HashMap;

/// The first bytes of a name, which order it unless another has the same.
type Initials = u128;

/// Sorts by a scope that many share, such as a namespace, and then by name. Equal items keep their order.
pub fn by_scope_and_name<T, S: Hash + Ord>(
    items: impl IntoIterator<Item = T>,
    scope: impl Fn(&T) -> S,
    name: impl Fn(&T) -> &str,
) -> impl Iterator<Item = T> {
    let mut by_scope: HashMap<S, Vec<(Initials, T)>> = HashMap::default();
    for item in items {
        by_scope.entry(scope(&item)).or_default().push((initials(name(&item)), item));
    }
    let mut scopes = Vec::from_iter(by_scope);
    scopes.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    scopes.into_iter().flat_map(move |(_, mut items)| {
        items.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| name(&a.1).cmp(name(&b.1))));
        items.into_iter().map(|(_, item)| item)
    })
}

fn initials(name: &str) -> Initials {
    let mut bytes = [0; size_of::<Initials>()];
    let count = name.len().min(bytes.len());
    bytes[..count].copy_from_slice(&name.as_bytes()[..count]);
    Initials::from_be_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_a_plain_stable_sort() {
        let mut random = fastrand::Rng::with_seed(0);
        let pieces = ["", "a", "b", "-", "\0", "é", "sixteen-letters-"];
        let mut name = || (0..4).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        let mut items: Vec<(usize, String, usize)> = (0..3000).map(|index| (index * 7 % 5, name(), index)).collect();
        let sorted: Vec<_> = by_scope_and_name(items.clone(), |item| item.0, |item| &item.1).collect();
        items.sort();
        assert_eq!(sorted, items);
    }
}
