//! CustomResourceDefinitions. The index holds none, and only notes which kinds they make the cluster serve.

use crate::manifest::Tree;
use crate::model::Capabilities;

pub fn add_defined_kinds(capabilities: &mut Capabilities, definition: &Tree) {
    let group = definition.text_at(&["spec", "group"]);
    let Some((group, kind)) = group.zip(definition.text_at(&["spec", "names", "kind"])) else { return };
    for version in definition.at(&["spec", "versions"]).map_or(&[][..], Tree::items) {
        if let Some(name) = version.text_at(&["name"])
            && version.get("served").is_some_and(|served| served.to_json() == true)
        {
            capabilities.add_kind(&format!("{group}/{name}"), kind);
        }
    }
}
