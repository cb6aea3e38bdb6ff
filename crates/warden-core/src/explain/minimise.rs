//! Finds a smallest part of a list that still has an effect, by delta debugging.

/// Says for each of some subsets whether it has the effect. It may try them side by side.
pub trait Oracle<E> {
    fn ask(&mut self, subsets: &[Vec<usize>], left: usize) -> Result<Vec<bool>, E>;
}

impl<E, F: FnMut(&[Vec<usize>], usize) -> Result<Vec<bool>, E>> Oracle<E> for F {
    fn ask(&mut self, subsets: &[Vec<usize>], left: usize) -> Result<Vec<bool>, E> {
        self(subsets, left)
    }
}

/// `items` must have the effect. No item of the result can be left out, and their order is kept.
pub fn minimise<E>(
    items: &[usize],
    lanes: usize,
    oracle: &mut impl Oracle<E>,
) -> Result<Vec<usize>, E> {
    let mut by_position = |subsets: &[Vec<usize>], left| {
        let subsets: Vec<_> = subsets.iter().map(|it| at_positions(items, it)).collect();
        oracle.ask(&subsets, left)
    };
    let mut needed = search((0..items.len()).collect(), &[], lanes.max(2), &mut by_position)?;
    // An item that undoes another's effect can make the search keep more than it must.
    while needed.len() > 1 {
        let without = |at| [&needed[..at], &needed[at + 1..]].concat();
        let smaller: Vec<_> = (0..needed.len()).map(without).collect();
        let Some(at) = by_position(&smaller, needed.len())?.iter().position(|&it| it) else {
            break;
        };
        needed.remove(at);
    }
    Ok(at_positions(items, &needed))
}

fn at_positions(items: &[usize], positions: &[usize]) -> Vec<usize> {
    let mut positions = positions.to_vec();
    positions.sort_unstable();
    positions.into_iter().map(|at| items[at]).collect()
}

/// The part of `candidates` that is needed beside `kept`.
fn search<E>(
    mut candidates: Vec<usize>,
    kept: &[usize],
    lanes: usize,
    oracle: &mut impl Oracle<E>,
) -> Result<Vec<usize>, E> {
    while candidates.len() > 1 {
        let parts: Vec<_> = candidates.chunks(candidates.len().div_ceil(lanes)).collect();
        let subsets: Vec<_> = parts.iter().map(|part| [kept, part].concat()).collect();
        let answers = oracle.ask(&subsets, candidates.len())?;
        if let Some(at) = answers.iter().rposition(|&it| it) {
            candidates = parts[at].to_vec();
        } else if parts.len() > 2 {
            return search(candidates, kept, 2, oracle);
        } else {
            // Each half has something that is needed.
            let first = search(parts[0].to_vec(), &[kept, parts[1]].concat(), lanes, oracle)?;
            let second = search(parts[1].to_vec(), &[kept, &first].concat(), lanes, oracle)?;
            return Ok([first, second].concat());
        }
    }
    Ok(candidates)
}
