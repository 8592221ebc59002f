//! Groups identical copies, of which a program can make millions.

use rustc_hash::FxHashMap;

use super::carve::Piece;
use super::cluster::Cluster;

/// Up to this many identical pieces are each a finding.
const MAX_SINGLY: usize = 256;

/// A piece, and the addresses of the further ones that are just like it.
pub(crate) struct Repeated<'a> {
    pub cluster: &'a Cluster,
    pub piece: Piece,
    pub repeats: Vec<u64>,
}

/// Groups `pieces`, which come in the order of their addresses, and keeps that order.
pub(crate) fn group<'a>(pieces: impl Iterator<Item = (&'a Cluster, Piece)>) -> Vec<Repeated<'a>> {
    let (mut groups, mut alike) = (Vec::<Repeated>::new(), FxHashMap::<_, (usize, usize)>::default());
    for (cluster, piece) in pieces {
        let key = (&cluster.bytes[piece.range.clone()], &cluster.tags[piece.range.clone()], piece.form);
        let (count, last) = alike.entry(key).or_default();
        if *count < MAX_SINGLY {
            (*count, *last) = (*count + 1, groups.len());
            groups.push(Repeated { cluster, piece, repeats: Vec::new() });
        } else {
            groups[*last].repeats.push(cluster.address + piece.range.start as u64);
        }
    }
    groups
}
