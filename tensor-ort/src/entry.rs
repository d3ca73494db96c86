//! The form of a family of entries.

use ort_sys::OrtApi;

/// The entries of one module.
pub struct Family {
    #[cfg_attr(not(test), expect(dead_code, reason = "it is for the manual's table"))]
    pub names: &'static [&'static str],
    pub install: fn(&mut OrtApi),
}

/// Makes `FAMILY`.
///
/// Each `fn` becomes an entry that returns a status. Its arguments are checked and converted by
/// [`FromRaw`](crate::arguments::FromRaw), it may use `?`, and a panic becomes a status too. The entry is generic in its
/// raw arguments, which are inferred from its field of `OrtApi`: so one that does not fit that field does not compile.
///
/// `direct` lists entries that return no status, and are written out. `release` pairs each entry that frees a handle
/// with that handle's type.
macro_rules! entries {
    (
        $(direct: $($direct:ident)+;)?
        $(release: $($release:ident $released:ty),+;)?
        $($(#[doc = $doc:literal])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block)*
    ) => {
        $(
            $(#[doc = $doc])*
            #[allow(non_camel_case_types, clippy::too_many_arguments)]
            unsafe extern "system" fn $name<$($argument),*>($($argument: $argument),*) -> ort_sys::OrtStatusPtr
            where
                $($type: $crate::arguments::FromRaw<$argument>),*
            {
                #[allow(unused_mut, unreachable_code)]
                fn body($(mut $argument: $type),*) -> $crate::status::Outcome {
                    $body;
                    Ok(())
                }
                $crate::status::guard(stringify!($name), || {
                    // SAFETY: the caller keeps to ONNX Runtime's header.
                    body($(unsafe { $crate::arguments::read::<$argument, $type>(stringify!($argument), $argument) }?),*)
                })
            }
        )*

        pub const FAMILY: $crate::entry::Family = $crate::entry::Family {
            names: &[$(stringify!($name),)* $($(stringify!($direct),)+)? $($(stringify!($release),)+)?],
            install: |api| {
                $(api.$name = $name;)*
                $($(api.$direct = $direct;)+)?
                $($(api.$release = $crate::handle::release::<$released>;)+)?
            },
        };
    };
}
pub(crate) use entries;
