//! From a classifier's scores to labels and probabilities.

use tensor_core::internal::ensure;

use crate::{Result, Source};

/// How far from 1 the sum of probabilities may be. Those of an `f16` model are this far off.
const SUM_TOLERANCE: f32 = 1e-3;

/// The labels of a classifier. By default a class's label is its number.
#[derive(Clone, Debug, Default)]
pub struct Classes {
    labels: Option<Vec<String>>,
    /// Whether several classes may be true at once.
    are_independent: bool,
}

impl Classes {
    /// Takes the labels from `id2label` or `label_names` in the folder's `config.json`, if it has them.
    pub fn new(source: &Source) -> Result<Self> {
        let config = source.folder.json("config.json")?;
        let by_number = config["id2label"].as_object().map(|labels| {
            let label = |class: String| labels.get(&class).and_then(|label| label.as_str()).map_or(class, String::from);
            (0..labels.len()).map(|class| label(class.to_string())).collect()
        });
        let listed =
            || config["label_names"].as_array()?.iter().map(|label| label.as_str().map(String::from)).collect();
        let are_independent = config["problem_type"] == "multi_label_classification";
        Ok(Self { labels: by_number.or_else(listed), are_independent })
    }

    /// Replaces the labels, which are in the order of the scores.
    pub fn labels(self, labels: Vec<String>) -> Self {
        Self { labels: Some(labels), ..self }
    }

    /// The `count` likeliest labels and their probabilities, likeliest first, from the scores of one picture or text.
    ///
    /// The scores go through a softmax, unless they are probabilities already. They go through a sigmoid if there is only
    /// one, or the folder's `problem_type` lets several classes be true at once.
    pub fn top(&self, scores: &[f32], count: usize) -> Result<Vec<(String, f32)>> {
        let classes = self.labels.as_ref().map_or(scores.len(), Vec::len);
        ensure!(classes == scores.len(), Shape, "there are {classes} labels for {} scores", scores.len());
        let mut ranked = Vec::from_iter(0..classes);
        ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let probabilities = self.probabilities(scores);
        let label = |class: usize| self.labels.as_ref().map_or_else(|| class.to_string(), |all| all[class].clone());
        Ok(ranked.into_iter().take(count).map(|class| (label(class), probabilities[class])).collect())
    }

    fn probabilities(&self, scores: &[f32]) -> Vec<f32> {
        if self.are_independent || scores.len() == 1 {
            return scores.iter().map(|score| 1.0 / (1.0 + (-score).exp())).collect();
        }
        if scores.iter().all(|&score| score >= 0.0) && (scores.iter().sum::<f32>() - 1.0).abs() < SUM_TOLERANCE {
            return scores.into();
        }
        let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let powers = Vec::from_iter(scores.iter().map(|score| f64::from(score - largest).exp()));
        let total: f64 = powers.iter().sum();
        powers.into_iter().map(|power| (power / total) as f32).collect()
    }
}
