//! The maple tree, which holds a process's mappings since Linux 6.1.

use super::object::{KernelSpace, Object};

const NODE_FLAGS: u64 = 0xff;
const LEAF_NODE: u64 = 1;
const RANGE_NODE: u64 = 2;
const GAP_NODE: u64 = 3;
const MAX_NODES: usize = 1 << 16;

/// The pointers in the tree, in the order of their ranges.
pub fn maple_tree_entries(tree: Object) -> Vec<u64> {
    let root = tree.number("ma_root").unwrap_or(0);
    if root & 3 != 2 {
        return Vec::from_iter((root != 0).then_some(root));
    }
    let (mut pending, mut entries) = (vec![(root, u64::MAX)], Vec::new());
    for _ in 0..MAX_NODES {
        let Some((node, maximum)) = pending.pop() else { break };
        let slots = slots(tree.space, node, maximum).unwrap_or_default();
        if kind(node) == LEAF_NODE {
            entries.extend(slots.into_iter().map(|(entry, _)| entry));
        } else {
            pending.extend(slots.into_iter().rev());
        }
    }
    entries
}

fn kind(node: u64) -> u64 {
    node >> 3 & 0xf
}

/// Each slot that is in use, with the last index that it covers.
fn slots(space: KernelSpace, node: u64, maximum: u64) -> Option<Vec<(u64, u64)>> {
    let layout = match kind(node) {
        LEAF_NODE | RANGE_NODE => "maple_range_64",
        GAP_NODE => "maple_arange_64",
        _ => return None,
    };
    let node = space.object(layout, node & !NODE_FLAGS)?;
    let (mut pivots, mut slots) = (node.field("pivot")?.elements(), Vec::new());
    for (index, slot) in node.field("slot")?.elements().enumerate() {
        let last = pivots.next().and_then(Object::value).filter(|&pivot| pivot != 0 || index == 0).unwrap_or(maximum);
        slots.extend(slot.value().filter(|&entry| entry != 0).map(|entry| (entry, last)));
        // What follows is unused, or holds the node's own bookkeeping.
        if last >= maximum {
            break;
        }
    }
    Some(slots)
}
