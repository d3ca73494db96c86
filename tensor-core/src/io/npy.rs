//! NumPy's `.npy` and `.npz` files.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use npyz::{Endianness, NpyFile, Order, TypeStr, WriterBuilder};
use zip::write::SimpleFileOptions;

use super::file::{self, malformed};
use crate::error::{bail, ensure};
use crate::prelude::*;
use crate::tensor::construct::byte_count;
use crate::{Error, Result};

/// NumPy's code for each type that it shares with us, less the byte order.
const CODES: [(DType, &str); 14] = [
    (DType::F64, "f8"),
    (DType::F32, "f4"),
    (DType::F16, "f2"),
    (DType::I64, "i8"),
    (DType::I32, "i4"),
    (DType::I16, "i2"),
    (DType::I8, "i1"),
    (DType::U64, "u8"),
    (DType::U32, "u4"),
    (DType::U16, "u2"),
    (DType::U8, "u1"),
    (DType::Bool, "b1"),
    (DType::Complex64, "c8"),
    (DType::Complex128, "c16"),
];

/// Reads a `.npy` file of numbers, bools or strings, in either element order and byte order.
pub fn load_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    file::load(path.as_ref(), |bytes| read(bytes.as_ref()))
}

/// Reads the arrays of a `.npz` file, compressed or not.
pub fn load_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    file::load(path.as_ref(), |bytes| {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes.as_ref())).map_err(malformed)?;
        let count = archive.len();
        let entry = |index| {
            crate::limits::check()?;
            let entry = archive.by_index(index).map_err(malformed)?;
            let name = entry.name().map_err(malformed)?;
            let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
            read(entry).map_err(|error| error.at(format!("{name:?}"))).map(|tensor| (name, tensor))
        };
        (0..count).map(entry).collect()
    })
}

/// Writes a `.npy` file.
pub fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let array = Array::of(tensor)?;
    file::save(path.as_ref(), |writer| array.write(writer))
}

/// Writes named tensors as a compressed `.npz` file.
pub fn save_npz<'a>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, &'a Tensor)>,
) -> Result<()> {
    let entry = |(name, tensor): (_, _)| Ok((format!("{}.npy", AsRef::as_ref(&name)), Array::of(tensor)?));
    let arrays: Vec<(String, Array)> = tensors.into_iter().map(entry).collect::<Result<_>>()?;
    file::save(path.as_ref(), |writer| {
        let mut archive = zip::ZipWriter::new(writer);
        for (name, array) in arrays {
            archive.start_file(name, SimpleFileOptions::default().large_file(true))?;
            let mut buffered = io::BufWriter::new(&mut archive);
            array.write(&mut buffered)?;
            buffered.flush()?;
        }
        Ok(archive.finish().map(drop)?)
    })
}

/// The bytes up to the end of the header, if it is simple. The parser's time is exponential in how deeply brackets nest.
fn header(reader: &mut impl Read) -> Result<Vec<u8>> {
    /// NumPy's own limit.
    const MAX_BYTES: u64 = 10_000;
    /// A plain array's header has two, or three with a unit of time.
    const MAX_BRACKETS: usize = 3;

    let mut bytes = Vec::new();
    reader.take(12).read_to_end(&mut bytes).map_err(malformed)?;
    let len = match *bytes.strip_prefix(b"\x93NUMPY").unwrap_or_default() {
        [1, _, a, b, _, _] => u64::from(u16::from_le_bytes([a, b])) + 10,
        [_, _, a, b, c, d] => u64::from(u32::from_le_bytes([a, b, c, d])) + 12,
        _ => bail!(Format, "this is not a .npy file, or it is cut off"),
    };
    ensure!(len <= MAX_BYTES, Format, "the header has {len} bytes, over the limit of {MAX_BYTES}");
    reader.take(len.saturating_sub(12)).read_to_end(&mut bytes).map_err(malformed)?;
    let text = &bytes[if bytes[6] == 1 { 10 } else { 12 }..];
    let is_plain = text.iter().filter(|byte| b"{[(".contains(byte)).count() <= MAX_BRACKETS;
    ensure!(is_plain, Unsupported, "the header is malformed, or is that of an array of records, which is not a tensor");
    Ok(bytes)
}

fn read(mut reader: impl Read) -> Result<Tensor> {
    let file = NpyFile::new(Cursor::new(header(&mut reader)?).chain(reader)).map_err(malformed)?;
    let npyz::DType::Plain(code) = file.dtype() else { bail!(Unsupported, "an array of records is not a tensor") };
    let mut shape: Vec<usize> = file.shape().iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
    crate::limits::check_tensor(&crate::TensorType::new(DType::U8, &shape))?;
    let is_fortran = file.order() == Order::Fortran;
    if is_fortran {
        shape.reverse();
    }
    let name = code.to_string();
    let tensor = match CODES.iter().find(|(_, known)| *known == &name[1..]) {
        Some(&(dtype, _)) => numbers(file.into_inner(), dtype, code.endianness(), &shape)?,
        None if name[1..].starts_with(['U', 'S']) && code.size_field() > 0 => {
            strings(file.into_inner(), &code, &shape)?
        }
        None => bail!(Unsupported, "NumPy's type {name} is not an element type"),
    };
    if is_fortran { tensor.permute((0..shape.len()).rev().collect::<Vec<_>>()) } else { Ok(tensor) }
}

fn numbers(reader: impl Read, dtype: DType, endianness: Endianness, shape: &[usize]) -> Result<Tensor> {
    // The buffer grows with what is really there, whatever the header claims. The extra byte reaches the end of a
    // zip entry, where its checksum is verified.
    let (needed, mut bytes) = (byte_count(dtype, shape)?, Vec::new());
    crate::limits::check_room(needed as u64)?;
    reader.take((needed as u64).saturating_add(1)).read_to_end(&mut bytes).map_err(malformed)?;
    ensure!(bytes.len() >= needed, Format, "{dtype}{shape:?} needs {needed} bytes, but there are {}", bytes.len());
    if endianness == Endianness::Big {
        let parts = if dtype.is_real() { 1 } else { 2 };
        bytes.chunks_exact_mut(dtype.size() / parts).for_each(<[u8]>::reverse);
    }
    Tensor::from_bytes(&bytes[..needed], dtype, shape)
}

/// Strings of UTF-32 (`U`) or of bytes (`S`), padded with zeros to one width.
fn strings(reader: impl Read, code: &TypeStr, shape: &[usize]) -> Result<Tensor> {
    let width = code.size_field().try_into().unwrap_or(usize::MAX);
    let is_bytes = code.type_char() == npyz::TypeChar::ByteStr;
    let unit = if is_bytes { DType::U8 } else { DType::U32 };
    let units = numbers(reader, unit, code.endianness(), &[shape, &[width]].concat())?;
    let texts: Option<Vec<String>> = match is_bytes {
        true => units.as_slice()?.chunks(width).map(|text: &[u8]| String::from_utf8(text.into()).ok()).collect(),
        false => {
            units.as_slice()?.chunks(width).map(|text| text.iter().copied().map(char::from_u32).collect()).collect()
        }
    };
    let Some(texts) = texts else { bail!(Format, "a string is not valid Unicode") };
    Tensor::from_strings(texts.iter().map(|text| text.trim_end_matches('\0').to_owned()).collect(), shape)
}

/// A tensor that NumPy can hold.
struct Array {
    code: TypeStr,
    shape: Vec<u64>,
    bytes: Vec<u8>,
}

impl Array {
    fn of(tensor: &Tensor) -> Result<Self> {
        let (code, bytes) = match CODES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) {
            Some((dtype, code)) => (format!("{}{code}", if dtype.size() == 1 { '|' } else { '<' }), tensor.to_bytes()?),
            None if tensor.dtype() == DType::String => {
                let strings = tensor.to_strings()?;
                let width = strings.iter().map(|text| text.chars().count()).fold(1, usize::max);
                let padded = strings.iter().flat_map(|text| text.chars().chain(std::iter::repeat('\0')).take(width));
                (format!("<U{width}"), padded.flat_map(|letter| u32::from(letter).to_le_bytes()).collect())
            }
            None => return Err(Error::DType(format!("NumPy has no type {}: cast the tensor first", tensor.dtype()))),
        };
        let shape = tensor.shape().iter().map(|&size| size as u64).collect();
        Ok(Self { code: code.parse().map_err(malformed)?, shape, bytes })
    }

    fn write(&self, writer: impl Write) -> io::Result<()> {
        let dtype = npyz::DType::Plain(self.code.clone());
        let options = npyz::WriteOptions::new_header_only().dtype(dtype).shape(&self.shape);
        options.writer(writer).write_header_only()?.write_all(&self.bytes)
    }
}
