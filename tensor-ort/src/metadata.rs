//! A model's notes.

use std::ffi::c_char;

use tensor_bindings::runtime::Metadata;

use crate::allocator::Allocator;
use crate::arguments::{New, Out, Ref};
use crate::entry::entries;
use crate::handle::handles;
use crate::session::Session;

handles!(Metadata = OrtModelMetadata);

entries! {
    release: ReleaseModelMetadata Metadata;

    fn SessionGetModelMetadata(session: Ref<Session>, out: New<Metadata>) {
        out.set(session.0.description().metadata.clone())
    }
    fn ModelMetadataGetProducerName(notes: Ref<Metadata>, allocator: Allocator, out: Out<*mut c_char>) {
        out.set(allocator.string(&notes.producer_name)?)
    }
    fn ModelMetadataGetGraphName(notes: Ref<Metadata>, allocator: Allocator, out: Out<*mut c_char>) {
        out.set(allocator.string(&notes.graph_name)?)
    }
    fn ModelMetadataGetDomain(notes: Ref<Metadata>, allocator: Allocator, out: Out<*mut c_char>) {
        out.set(allocator.string(&notes.domain)?)
    }
    fn ModelMetadataGetDescription(notes: Ref<Metadata>, allocator: Allocator, out: Out<*mut c_char>) {
        out.set(allocator.string(&notes.description)?)
    }
    fn ModelMetadataGetGraphDescription(notes: Ref<Metadata>, allocator: Allocator, out: Out<*mut c_char>) {
        out.set(allocator.string(&notes.graph_description)?)
    }
    fn ModelMetadataGetVersion(notes: Ref<Metadata>, out: Out<i64>) {
        out.set(notes.version)
    }
    /// Null if there is no such key.
    fn ModelMetadataLookupCustomMetadataMap(notes: Ref<Metadata>, allocator: Allocator, key: String, out: Out<*mut c_char>) {
        let entry = notes.custom.iter().rfind(|(known, _)| *known == key);
        out.set(entry.map_or(Ok(std::ptr::null_mut()), |(_, value)| allocator.string(value))?)
    }
    fn ModelMetadataGetCustomMetadataMapKeys(notes: Ref<Metadata>, allocator: Allocator, out: Out<*mut *mut c_char>, count: Out<i64>) {
        out.set(allocator.strings(&Vec::from_iter(notes.custom.iter().map(|(key, _)| key.as_str())))?);
        count.set(notes.custom.len() as i64)
    }
}
