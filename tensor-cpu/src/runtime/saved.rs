//! How prepared weights lie in a file: their numbers one after another, and their large arrays where they can be used.
//!
//! Only the same build reads such a file back, so the layout has no names and no versions.

use std::io::{self, Write};

use smallvec::{Array, SmallVec};
use tensor_core::DType;
use tensor_core::internal::SharedBytes;

use super::memory::CACHE_LINE;

/// A value that can be written to a store and read from one.
pub(crate) trait Saved: Sized {
    fn write(&self, to: &mut Writer) -> io::Result<()>;

    /// Gives `None` if the bytes are no such value.
    fn read(from: &mut Reader) -> Option<Self>;
}

pub(crate) struct Writer<'a> {
    file: &'a mut dyn Write,
    position: usize,
}

impl<'a> Writer<'a> {
    /// Writes from the start of `file`.
    pub fn new(file: &'a mut dyn Write) -> Self {
        Self { file, position: 0 }
    }

    /// The bytes written so far.
    pub fn position(&self) -> usize {
        self.position
    }

    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len();
        self.file.write_all(bytes)
    }

    /// Writes an array that will be used in place, and so starts on a cache line.
    pub fn array(&mut self, bytes: &[u8]) -> io::Result<()> {
        bytes.len().write(self)?;
        let padding = self.position.next_multiple_of(CACHE_LINE) - self.position;
        self.bytes(&[0; CACHE_LINE][..padding])?;
        self.bytes(bytes)
    }
}

pub(crate) struct Reader {
    file: SharedBytes,
    position: usize,
}

impl Reader {
    /// Reads from the start of `file`, which is that of a page.
    pub fn new(file: SharedBytes) -> Self {
        Self { file, position: 0 }
    }

    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let bytes = *self.file.as_ref().get(self.position..)?.first_chunk()?;
        self.position += N;
        Some(bytes)
    }

    /// What [`Writer::array`] wrote, where it lies.
    pub fn array(&mut self) -> Option<SharedBytes> {
        let len = usize::read(self)?;
        let start = self.position.next_multiple_of(CACHE_LINE);
        let array = self.file.slice(start..start.checked_add(len)?)?;
        self.position = start + len;
        Some(array)
    }
}

/// Implements [`Saved`] for a struct by its fields, or for an enum by its variants, which hold one value or none.
macro_rules! saved {
    (struct $type:ident { $($field:ident),* }) => {
        impl $crate::runtime::Saved for $type {
            fn write(&self, to: &mut $crate::runtime::Writer) -> std::io::Result<()> {
                $($crate::runtime::Saved::write(&self.$field, to)?;)*
                Ok(())
            }

            fn read(from: &mut $crate::runtime::Reader) -> Option<Self> {
                Some(Self { $($field: $crate::runtime::Saved::read(from)?),* })
            }
        }
    };
    (enum $type:ident { $($tag:literal: $variant:ident $(($value:ident))?),* }) => {
        impl $crate::runtime::Saved for $type {
            fn write(&self, to: &mut $crate::runtime::Writer) -> std::io::Result<()> {
                match self {$(
                    Self::$variant $(($value))? => {
                        <u8 as $crate::runtime::Saved>::write(&$tag, to)?;
                        $($crate::runtime::Saved::write($value, to)?;)?
                    }
                )*}
                Ok(())
            }

            fn read(from: &mut $crate::runtime::Reader) -> Option<Self> {
                match <u8 as $crate::runtime::Saved>::read(from)? {
                    $($tag => {
                        $(let $value = $crate::runtime::Saved::read(from)?;)?
                        Some(Self::$variant $(($value))?)
                    })*
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use saved;

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Saved for $type {
            fn write(&self, to: &mut Writer) -> io::Result<()> {
                to.bytes(&self.to_le_bytes())
            }

            fn read(from: &mut Reader) -> Option<Self> {
                from.bytes().map(Self::from_le_bytes)
            }
        }
    )*};
}
numbers!(u8, i8, u32, i32, usize, u128, f32);

impl Saved for bool {
    fn write(&self, to: &mut Writer) -> io::Result<()> {
        u8::from(*self).write(to)
    }

    fn read(from: &mut Reader) -> Option<Self> {
        u8::read(from)?.try_into().ok()
    }
}

impl Saved for DType {
    fn write(&self, to: &mut Writer) -> io::Result<()> {
        Self::ALL.iter().take_while(|&other| other != self).count().write(to)
    }

    fn read(from: &mut Reader) -> Option<Self> {
        Self::ALL.get(usize::read(from)?).copied()
    }
}

fn write_list<T: Saved>(items: &[T], to: &mut Writer) -> io::Result<()> {
    items.len().write(to)?;
    items.iter().try_for_each(|item| item.write(to))
}

impl<T: Saved> Saved for Vec<T> {
    fn write(&self, to: &mut Writer) -> io::Result<()> {
        write_list(self, to)
    }

    fn read(from: &mut Reader) -> Option<Self> {
        (0..usize::read(from)?).map(|_| T::read(from)).collect()
    }
}

impl<A: Array<Item: Saved>> Saved for SmallVec<A> {
    fn write(&self, to: &mut Writer) -> io::Result<()> {
        write_list(self, to)
    }

    fn read(from: &mut Reader) -> Option<Self> {
        Vec::read(from).map(Self::from_vec)
    }
}

impl<T: Saved, const N: usize> Saved for [T; N] {
    fn write(&self, to: &mut Writer) -> io::Result<()> {
        write_list(self, to)
    }

    fn read(from: &mut Reader) -> Option<Self> {
        Vec::read(from)?.try_into().ok()
    }
}

impl<T: Saved> Saved for Option<T> {
    fn write(&self, to: &mut Writer) -> io::Result<()> {
        write_list(self.as_slice(), to)
    }

    fn read(from: &mut Reader) -> Option<Self> {
        Vec::read(from).map(|mut items| items.pop())
    }
}
