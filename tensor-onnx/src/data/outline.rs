//! Decodes a model without reading its weights.
//!
//! The walk copies the encoded message, but for the elements of each large tensor. In their place it puts a mark: an
//! entry of the tensor's `external_data` with the number under which [`Unread`] keeps their place in the file.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use prost::encoding::{WireType, encode_key, encode_varint};
use tensor_core::internal::{StoredBytes, StoredReader};
use tensor_core::limits;

use crate::error::{bail, ensure};
use crate::proto::{Bytes, Message, ModelProto, StringStringEntryProto, TensorProto};
use crate::{Error, Result};

/// Anything smaller is read at once: that takes next to no memory, and saves a read for each bias and shape.
pub(super) const LARGE: u64 = 8 << 10;

/// The key of a mark.
const MARK: &str = "tensor.unread";

/// The numbers of `TensorProto`'s fields.
pub(super) const FLOAT_DATA: u32 = 4;
const INT32_DATA: u32 = 5;
const STRING_DATA: u32 = 6;
const INT64_DATA: u32 = 7;
pub(super) const RAW_DATA: u32 = 9;
pub(super) const DOUBLE_DATA: u32 = 10;
const UINT64_DATA: u32 = 11;
const EXTERNAL_DATA: u32 = 13;

/// The numbers of `AttributeProto`'s lists of floats, integers and strings.
const LISTS: [u32; 3] = [7, 8, 9];

/// How deeply prost lets messages nest.
const MAX_DEPTH: usize = 100;

/// The contents of one field of a tensor, which are still where the model is stored.
#[derive(Clone)]
pub(super) struct Field {
    pub number: u32,
    pub bytes: StoredBytes,
}

impl Field {
    /// Reads the field into `tensor`, which is unchanged after an error.
    pub fn read_into(&self, tensor: &mut TensorProto) -> Result<()> {
        let bytes = Bytes::from_owner(self.bytes.read()?);
        if self.number == RAW_DATA {
            tensor.raw_data = Some(bytes);
            return Ok(());
        }
        // With room for all the elements, prost allocates nothing that the system could refuse.
        let varints = || bytes.iter().filter(|&&byte| byte < 0x80).count();
        let (mut start, mut filled) = (Vec::new(), tensor.clone());
        match self.number {
            FLOAT_DATA => reserve(&mut filled.float_data, bytes.len() / size_of::<f32>()),
            DOUBLE_DATA => reserve(&mut filled.double_data, bytes.len() / size_of::<f64>()),
            INT32_DATA => reserve(&mut filled.int32_data, varints()),
            INT64_DATA => reserve(&mut filled.int64_data, varints()),
            _ => reserve(&mut filled.uint64_data, varints()),
        }?;
        start_field(self.number, self.bytes.size(), &mut start);
        filled.merge(prost::bytes::Buf::chain(start.as_slice(), bytes)).map_err(malformed)?;
        *tensor = filled;
        Ok(())
    }
}

/// The fields that marks stand for. No two marks of a process are equal, so the tensors of several models may be mixed.
#[derive(Clone, Default)]
pub(super) struct Unread(pub HashMap<u64, Field>);

impl Unread {
    /// Keeps `field`, and gives the mark for it.
    pub fn mark(&mut self, field: Field) -> StringStringEntryProto {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        self.0.insert(number, field);
        StringStringEntryProto { key: Some(MARK.into()), value: Some(number.to_string()) }
    }

    /// The field that `tensor` lacks, if it has a mark.
    pub fn field_of(&self, tensor: &TensorProto) -> Result<Option<&Field>> {
        let Some(mark) = tensor.external_data.iter().rfind(|entry| entry.key() == MARK) else { return Ok(None) };
        match mark.value().parse().ok().and_then(|number| self.0.get(&number)) {
            None => bail!(Format, "its elements could not be read from the model that it was taken from"),
            found => Ok(found),
        }
    }
}

pub(super) fn remove_marks(tensor: &mut TensorProto) {
    tensor.external_data.retain(|entry| entry.key() != MARK);
}

/// The model in `bytes`, with marks.
pub(super) fn decode(bytes: &StoredBytes) -> Result<(ModelProto, Unread)> {
    let mut walk = Walk { bytes, reader: BufReader::new(bytes.reader()), position: 0, unread: Unread::default() };
    let outline = walk.message(Kind::Model, bytes.size(), 0)?;
    Ok((ModelProto::decode(Bytes::from(outline)).map_err(malformed)?, walk.unread))
}

fn malformed(cause: impl ToString) -> Error {
    Error::Format(cause.to_string())
}

/// Appends what comes before the `len` bytes of a field.
fn start_field(number: u32, len: u64, out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(len, out);
}

/// The messages that may hold tensors.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Model,
    Training,
    Function,
    Graph,
    Node,
    Attribute,
    Sparse,
    Tensor,
}

impl Kind {
    /// The kind of message in a field, if it is one of these.
    fn of_field(self, number: u32) -> Option<Self> {
        Some(match (self, number) {
            (Self::Model, 7) | (Self::Training, 1 | 2) | (Self::Attribute, 6 | 11) => Self::Graph,
            (Self::Model, 20) => Self::Training,
            (Self::Model, 25) => Self::Function,
            (Self::Graph, 1) | (Self::Function, 7) => Self::Node,
            (Self::Node, 5) | (Self::Function, 11) => Self::Attribute,
            (Self::Graph, 15) | (Self::Attribute, 22 | 23) => Self::Sparse,
            (Self::Graph, 5) | (Self::Attribute, 5 | 10) | (Self::Sparse, 1 | 2) => Self::Tensor,
            _ => return None,
        })
    }
}

struct Walk<'a> {
    bytes: &'a StoredBytes,
    reader: BufReader<StoredReader>,
    position: u64,
    unread: Unread,
}

impl Walk<'_> {
    /// The outline of the message that runs from here to `end`.
    fn message(&mut self, kind: Kind, end: u64, depth: usize) -> Result<Vec<u8>> {
        limits::check()?;
        ensure!(depth <= MAX_DEPTH, Format, "its messages nest over {MAX_DEPTH} deep");
        let mut out = Vec::new();
        // A tensor's first field of elements, if that is large, with its place in `out`; and how many such fields it has.
        let (mut skipped, mut data_fields) = (None, 0);
        while self.position < end {
            let key = u32::try_from(self.varint(end)?).unwrap_or(0);
            let number = key >> 3;
            let wire_type = WireType::try_from(u64::from(key & 7)).map_err(malformed)?;
            ensure!(number > 0, Format, "it has no valid field at byte {}", self.position - 1);
            // An attribute with a list holds no tensor, and the list has a field for each of what may be millions of items.
            if kind == Kind::Attribute && LISTS.contains(&number) {
                encode_key(number, wire_type, &mut out);
                self.read(grow(&mut out, end - self.position)?)?;
                break;
            }
            let holds_numbers = kind == Kind::Tensor
                && matches!(number, FLOAT_DATA | INT32_DATA | INT64_DATA | RAW_DATA | DOUBLE_DATA | UINT64_DATA);
            data_fields += u64::from(holds_numbers || matches!(number, STRING_DATA | EXTERNAL_DATA));
            if wire_type != WireType::LengthDelimited {
                encode_key(number, wire_type, &mut out);
                self.copy_number(wire_type, end, &mut out)?;
                continue;
            }
            let len = self.varint(end)?;
            self.check_within(len, end)?;
            match kind.of_field(number) {
                Some(inner) if len >= LARGE => {
                    let outline = self.message(inner, self.position + len, depth + 1)?;
                    start_field(number, outline.len() as u64, &mut out);
                    grow(&mut out, outline.len() as u64)?.copy_from_slice(&outline);
                }
                _ if holds_numbers && data_fields == 1 && len >= LARGE => {
                    skipped = Some((Field { number, bytes: self.skip(len)? }, out.len()));
                }
                _ => {
                    start_field(number, len, &mut out);
                    self.read(grow(&mut out, len)?)?;
                }
            }
        }
        match skipped {
            Some((field, _)) if data_fields == 1 => {
                let mark = self.unread.mark(field).encode_to_vec();
                start_field(EXTERNAL_DATA, mark.len() as u64, &mut out);
                out.extend(mark);
            }
            // Elements that come in several pieces are left for prost to join.
            Some((Field { number, bytes }, place)) => {
                let rest = out.split_off(place);
                start_field(number, bytes.size(), &mut out);
                bytes.read_at(0, grow(&mut out, bytes.size())?)?;
                grow(&mut out, rest.len() as u64)?.copy_from_slice(&rest);
            }
            None => {}
        }
        Ok(out)
    }

    /// Copies the value of a field that has no length.
    fn copy_number(&mut self, wire_type: WireType, end: u64, out: &mut Vec<u8>) -> Result<()> {
        let len = match wire_type {
            WireType::Varint => return self.varint(end).map(|value| encode_varint(value, out)),
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            _ => 0,
        };
        self.check_within(len, end)?;
        self.read(grow(out, len)?)
    }

    fn varint(&mut self, end: u64) -> Result<u64> {
        let (mut value, mut byte) = (0, [0]);
        for shift in (0..u64::BITS).step_by(7) {
            self.check_within(1, end)?;
            self.read(&mut byte)?;
            value |= u64::from(byte[0] & 0x7f) << shift;
            if byte[0] < 0x80 {
                return Ok(value);
            }
        }
        bail!(Format, "the number before byte {} is too long", self.position)
    }

    /// Fails unless the next `len` bytes lie before `end`.
    fn check_within(&self, len: u64, end: u64) -> Result<()> {
        let missing = len.saturating_sub(end - self.position);
        // A model starts with its IR version.
        let is_cut_off = missing > 0 && end == self.bytes.size() && self.bytes.head().starts_with(&[0x08]);
        ensure!(!is_cut_off, Format, "it ends {missing} bytes or more too soon: was its download cut off?");
        ensure!(missing == 0, Format, "the field at byte {} runs past the end of its message", self.position);
        Ok(())
    }

    fn read(&mut self, target: &mut [u8]) -> Result<()> {
        self.position += target.len() as u64;
        self.reader.read_exact(target).map_err(|cause| cause.downcast().unwrap_or_else(malformed))
    }

    /// Passes over `len` bytes, which must be there, and gives them.
    fn skip(&mut self, len: u64) -> Result<StoredBytes> {
        let bytes = self.bytes.part(self.position, len).ok_or_else(|| malformed("it ends too soon"))?;
        self.position += len;
        self.reader.seek_relative(len.cast_signed()).map_err(malformed).map(|()| bytes)
    }
}

/// Makes room for `count` more items, or says that there is none.
pub(super) fn reserve<T>(items: &mut Vec<T>, count: usize) -> Result<()> {
    items.try_reserve(count).map_err(|_| Error::OutOfMemory { bytes: count.saturating_mul(size_of::<T>()) })
}

/// Adds `len` bytes to `out`, and gives them.
fn grow(out: &mut Vec<u8>, len: u64) -> Result<&mut [u8]> {
    let (start, len) = (out.len(), usize::try_from(len).unwrap_or(usize::MAX));
    reserve(out, len)?;
    out.resize(start + len, 0);
    Ok(&mut out[start..])
}
