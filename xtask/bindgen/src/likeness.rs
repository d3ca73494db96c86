//! Orders strings of bytes so that each is like those just before it.

use std::collections::HashMap;

// The constants are the best of a few trials on the default package. The size is flat around them.

/// Texts are alike by the runs of so many bytes that they share.
const RUN: usize = 6;
/// A run that is in so many texts is in gzip's window anyway.
const COMMON: usize = 2000;
/// What is left of a text's pull on others after each later text.
const MEMORY: f32 = 0.9;
/// A long text shares more by chance, so its score is divided by this power of its length.
const LENGTH_POWER: f32 = 0.6;

/// The places of the `texts`, in that order.
pub fn chain(texts: &[&[u8]]) -> Vec<usize> {
    let mut holders: HashMap<&[u8], Vec<usize>> = HashMap::new();
    let mut runs = vec![Vec::new(); texts.len()];
    for (place, text) in texts.iter().enumerate() {
        for run in text.windows(RUN) {
            let places = holders.entry(run).or_default();
            if places.last() != Some(&place) {
                places.push(place);
                runs[place].push(run);
            }
        }
    }

    let weights = Vec::from_iter(texts.iter().map(|text| (text.len() as f32 + 20.0).powf(-LENGTH_POWER)));
    let (mut order, mut left) = (Vec::new(), Vec::from_iter(0..texts.len()));
    // How much each text has in common with the latest ones.
    let mut shared = vec![0f32; texts.len()];
    while let Some(best) = (0..left.len()).max_by_key(|&at| (shared[left[at]] * weights[left[at]]).to_bits()) {
        let next = left.swap_remove(best);
        order.push(next);
        // Flushing the faint scores keeps the arithmetic off subnormal numbers, which are slow.
        shared.iter_mut().for_each(|score| *score = if *score < 1e-6 { 0.0 } else { *score * MEMORY });
        for places in runs[next].iter().map(|run| &holders[run]).filter(|places| places.len() < COMMON) {
            let rarity = (places.len() as f32).sqrt().recip();
            places.iter().for_each(|&place| shared[place] += rarity);
        }
    }
    order
}
