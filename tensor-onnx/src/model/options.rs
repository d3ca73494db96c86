//! Choices made when a model is compiled.

use tensor_core::{Expr, Limits};

use crate::{Node, Operator, Result};

/// How [`Model::new`](crate::Model::new) compiles a model.
#[derive(Clone, Debug)]
pub struct Options {
    pub(super) optimise: bool,
    pub(super) precompile: bool,
    pub(super) operators: Vec<Operator>,
    pub(super) limits: Limits,
    pub(super) kept_in_f32: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            optimise: true,
            precompile: true,
            operators: Vec::new(),
            limits: Limits::default(),
            kept_in_f32: Vec::new(),
        }
    }
}

impl Options {
    /// Whether to fold, fuse and rewrite the graph. Turn it off to tell whether a fault lies in the optimiser.
    pub fn optimise(self, optimise: bool) -> Self {
        Self { optimise, ..self }
    }

    /// Whether to compile at once for the declared inputs, which is the default, or only when a run needs it.
    pub fn precompile(self, precompile: bool) -> Self {
        Self { precompile, ..self }
    }

    /// The limits on compiling the model, and on each of its runs. Each has a budget and a deadline of its own.
    ///
    /// To limit or cancel one run, make it within [`Limits::enforce`].
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Keeps these nodes in `f32` on a CPU device whose precision is `bf16`.
    ///
    /// A node goes by its name or, if it has none, by that of its first output. In a name, `*` stands for any text and `?`
    /// for any character. A name that fits no node is an error.
    pub fn keep_f32(mut self, nodes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.kept_in_f32.extend(nodes.into_iter().map(Into::into));
        self
    }

    /// Promises that each cache comes from a [`Session`](crate::Session) that pads no run, and is read by nothing else.
    #[doc(hidden)]
    pub fn with_owned_caches(self) -> Self {
        self.operator("com.microsoft", "GroupQueryAttention", |node| crate::ops::grouped_query_attention(node, true))
    }

    /// Adds an operator for all versions of its domain, or replaces a built-in one. The default domain is `""`.
    ///
    /// ```
    /// use tensor_core::prelude::*;
    ///
    /// let options = tensor_onnx::Options::default().operator("com.example", "Snake", |node| {
    ///     let (x, alpha) = (node.input(0)?, node.attr_or("alpha", 1.0)?);
    ///     Ok(vec![x + (x * alpha).sin()?.square()? / alpha])
    /// });
    /// ```
    pub fn operator(
        mut self,
        domain: &str,
        name: &str,
        lower: impl Fn(&Node) -> Result<Vec<Expr>> + Send + Sync + 'static,
    ) -> Self {
        self.operators.push(Operator::custom(domain, name, std::sync::Arc::new(lower)));
        self
    }
}
