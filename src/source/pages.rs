//! Lists that came straight from the API server, which may have sent each in several pages.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use crate::manifest::{Document, Input, InputError};

/// The kind of a list's items, and the resourceVersion that all its pages share.
type ListId = (Option<SmolStr>, Option<String>);

#[derive(Default)]
struct List {
    items: u64,
    /// How many items its pages say that there are.
    promised: u64,
    has_last_page: bool,
    /// Points at a page that has more after it.
    error: Option<InputError>,
}

#[derive(Default)]
pub(super) struct Pages {
    lists: BTreeMap<ListId, List>,
    /// A list's items come before the list itself.
    items_so_far: u64,
}

impl Pages {
    pub fn add(&mut self, input: &Input, document: &Document) {
        if !document.is_list {
            self.items_so_far += 1;
            return;
        }
        let (tree, items) = (&document.tree, std::mem::take(&mut self.items_so_far));
        let version = tree.text_at(&["metadata", "resourceVersion"]).map(str::to_owned);
        let list = self.lists.entry((document.item_kind.clone(), version)).or_default();
        list.items += items;
        // Rancher's support bundles write every empty string as "null".
        if matches!(tree.text_at(&["metadata", "continue"]), None | Some("" | "null")) {
            list.has_last_page = true;
            return;
        }
        let remaining = tree.at(&["metadata", "remainingItemCount"]).and_then(|count| count.to_json().as_u64());
        list.promised = list.promised.max(items.saturating_add(remaining.unwrap_or(0)));
        let cause = "this is one page of a longer list, and a later page is missing; `kubectl get` fetches them all";
        list.error = Some(input.error(Some(tree.line_of("metadata.continue")), cause));
    }

    pub fn check(&self) -> Result<(), InputError> {
        let mut short = self.lists.values().filter(|list| !list.has_last_page || list.items < list.promised);
        short.find_map(|list| list.error.clone()).map_or(Ok(()), Err)
    }
}
