//! Tests of loading and running models. Expected values come from the specification, worked by hand or by a plain loop.

#[allow(dead_code, reason = "which parts are used depends on the features")]
mod build;
mod changed_files;
mod classical;
mod control;
mod decoder;
mod dynamic;
mod edges;
mod exporters;
mod fourier;
mod functions;
mod grouped_query;
mod malformed_nodes;
mod model;
mod old_opsets;
mod quantised;
mod random;
mod session;
mod store;
mod stored;
