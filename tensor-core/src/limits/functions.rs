//! The checks of a model's subgraphs and function calls.

use super::scope::bounds;
use crate::Result;
use crate::error::ensure;

/// Fails if subgraphs or function calls may not nest `depth` deep.
pub fn check_nesting(depth: usize) -> Result<()> {
    let most = bounds().nesting;
    ensure!(
        depth <= most,
        Limit,
        "functions or subgraphs nest over the limit of {most} deep, or a function calls itself"
    );
    Ok(())
}

/// Fails if function calls may not expand to so many nodes.
pub fn check_expansion(nodes: usize) -> Result<()> {
    let most = bounds().expansion;
    ensure!(nodes <= most, Limit, "functions expand to over the limit of {most} nodes");
    Ok(())
}
