//! Merges the states that nothing tells apart, and finds the dead ends.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// An edge between numbered states.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrow {
    pub from: usize,
    pub to: usize,
    pub event: u8,
    pub condition: String,
    pub writes: Vec<String>,
    /// What a module calls in others. To it, they are what writes are to a whole firmware.
    pub commands: BTreeSet<u64>,
}

/// Numbers equal keys alike, in the order in which they first appear.
pub fn number<K: Ord>(keys: impl IntoIterator<Item = K>) -> Vec<usize> {
    let mut known = BTreeMap::new();
    let id = |key| {
        let next = known.len();
        *known.entry(key).or_insert(next)
    };
    keys.into_iter().map(id).collect()
}

/// Refines `classes` until the states of each have the same edges to the same classes. With `by_incoming`, two that are
/// entered from one class by one event must also be entered on the same conditions.
pub fn refine(mut classes: Vec<usize>, arrows: &[Arrow], by_incoming: bool) -> Vec<usize> {
    loop {
        let mut outgoing = vec![BTreeSet::new(); classes.len()];
        let mut incoming = vec![BTreeMap::<_, BTreeSet<_>>::new(); classes.len()];
        for arrow in arrows {
            outgoing[arrow.from].insert((
                arrow.event,
                &arrow.condition,
                &arrow.writes,
                &arrow.commands,
                classes[arrow.to],
            ));
            incoming[arrow.to].entry((classes[arrow.from], arrow.event)).or_default().insert(&arrow.condition);
        }
        let mut finer = number(classes.iter().zip(outgoing));
        if by_incoming {
            // Agreement is not transitive, so each state joins the first group that it agrees with in full.
            let agree = |a: usize, b: usize| {
                incoming[a].iter().all(|(key, own)| incoming[b].get(key).is_none_or(|it| it == own))
            };
            let mut groups = BTreeMap::<usize, Vec<Vec<usize>>>::new();
            let place = |(state, &class): (usize, &usize)| {
                let groups = groups.entry(class).or_default();
                let index = groups.iter().position(|group| group.iter().all(|&other| agree(state, other)));
                let index = index.unwrap_or(groups.len());
                groups.resize(groups.len().max(index + 1), Vec::new());
                groups[index].push(state);
                (class, index)
            };
            finer = number(finer.iter().enumerate().map(place));
        }
        if finer == classes {
            return classes;
        }
        classes = finer;
    }
}

/// For each state, the index of the last of the fewest arrows that lead there from state 0.
pub fn routes(count: usize, arrows: &[Arrow]) -> Vec<Option<usize>> {
    let (mut last, mut waiting) = (vec![None; count], VecDeque::from([0]));
    let leaving = grouped(count, arrows.iter().enumerate().map(|(index, arrow)| (arrow.from, index)));
    while let Some(state) = waiting.pop_front() {
        for &index in &leaving[state] {
            let to = arrows[index].to;
            if to != 0 && last[to].is_none() {
                last[to] = Some(index);
                waiting.push_back(to);
            }
        }
    }
    last
}

fn grouped(count: usize, pairs: impl Iterator<Item = (usize, usize)>) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new(); count];
    pairs.for_each(|(key, value)| groups[key].push(value));
    groups
}

/// The idle state, and for each state whether it is a dead end. States are in the order in which they were found.
///
/// The idle state is the first that the firmware can leave and come back to, so that a phase of start-up does not count.
/// A state that `is_open` has edges that are not known, and may lead anywhere.
pub fn dead_ends(is_open: &[bool], arrows: &[Arrow]) -> (usize, Vec<bool>) {
    let count = is_open.len();
    let before = grouped(count, arrows.iter().filter(|it| it.from != it.to).map(|it| (it.to, it.from)));
    let leading_to = |mut waiting: Vec<usize>| {
        let mut leads = vec![false; count];
        while let Some(state) = waiting.pop() {
            waiting.extend(before[state].iter().filter(|&&from| !std::mem::replace(&mut leads[from], true)));
        }
        leads
    };
    let idle = (0..count).find(|&state| leading_to(vec![state])[state]).unwrap_or(0);
    let safe: Vec<_> = (0..count).filter(|&state| state == idle || is_open[state]).collect();
    let leads = leading_to(safe);
    (idle, (0..count).map(|state| state != idle && !is_open[state] && !leads[state]).collect())
}
