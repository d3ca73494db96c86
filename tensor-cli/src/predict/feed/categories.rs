//! The strings that a model knows for an input.
//!
//! An encoder takes `PARIS` for an unknown city and says nothing, so such a cell is looked up before the model sees it.

use std::collections::{HashMap, HashSet};

use tensor_onnx::ModelFile;

use crate::predict::names::folded;
use crate::predict::numbers::is_missing;

/// The attributes that list what OneHotEncoder, CategoryMapper and LabelEncoder know.
const LISTS: [&str; 2] = ["cats_strings", "keys_strings"];

/// What scikit-learn's converter calls the category of missing values.
const MISSING: &str = "nan";

#[derive(Default)]
pub struct Categories {
    known: HashSet<String>,
    /// The category of each folded spelling, or `None` where two share one.
    by_folded: HashMap<String, Option<String>>,
}

impl Categories {
    /// Those of the first encoders that the input reaches.
    pub fn of(file: &ModelFile, input: &str) -> Self {
        let (mut reached, mut categories) = (HashSet::from([input]), Self::default());
        for node in file.outline().graph.iter().flat_map(|graph| &graph.node) {
            if !node.input.iter().any(|name| reached.contains(name.as_str())) {
                continue;
            }
            let lists = Vec::from_iter(node.attribute.iter().filter(|attribute| LISTS.contains(&attribute.name())));
            if lists.is_empty() && node.op_type() != "TfIdfVectorizer" {
                reached.extend(node.output.iter().map(String::as_str));
            }
            let names = lists.iter().flat_map(|list| &list.strings);
            categories.known.extend(names.map(|name| String::from_utf8_lossy(name).into_owned()));
        }
        for name in &categories.known {
            categories.by_folded.entry(folded(name)).and_modify(|one| *one = None).or_insert(Some(name.clone()));
        }
        categories
    }

    /// Whether the input is free text. An imputer knows only the empty string.
    pub fn is_empty(&self) -> bool {
        self.known.iter().all(String::is_empty)
    }

    pub fn knows(&self, text: &str) -> bool {
        self.known.contains(text)
    }

    /// The one category that is spelled nearly so.
    pub fn meant_by(&self, text: &str) -> Option<&str> {
        if self.known.is_empty() {
            return None;
        }
        let respelled = || self.by_folded.get(&folded(text))?.as_ref();
        let missing = || self.known.get("").or(self.known.get(MISSING)).filter(|_| is_missing(text));
        self.known.get(text.trim()).or_else(respelled).or_else(missing).map(String::as_str)
    }
}
