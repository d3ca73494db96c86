//! The form of a table of methods.
//!
//! To add a method, write its line in a table. `cargo xtask test-python --update` then writes it for Python. For
//! JavaScript, add a method in `tensor-web/js` that passes the same arguments in the same order.

/// A method as its table declares it, in Rust's spelling.
pub struct Signature {
    /// What calls it.
    pub name: &'static str,
    /// Its documentation.
    pub doc: &'static str,
    /// The name, type and default of each parameter. The default is empty if there is none.
    pub parameters: &'static [(&'static str, &'static str, &'static str)],
    /// The type of its result.
    pub result: &'static str,
}

/// Makes `$signatures`, and a function `$apply` that calls a method of `$x` by name, or else gives `$otherwise`.
macro_rules! methods {
    (
        $signatures:ident, fn $apply:ident($name:ident, $x:ident: $subject:ty, $args:ident) -> $result:ty, else $otherwise:expr;
        $(#[doc = $doc:literal] $method:ident($($parameter:ident: $type:ty $(= $default:expr)?),*) => $body:expr;)*
    ) => {
        pub(super) const $signatures: &[super::Signature] = &[$(
            super::Signature {
                name: stringify!($method),
                doc: $doc,
                parameters: &[$((stringify!($parameter), stringify!($type), stringify!($($default)?))),*],
                result: stringify!($result),
            }
        ),*];

        pub(super) fn $apply($name: &str, $x: &$subject, $args: &mut super::Arguments) -> tensor_core::Result<$result> {
            match $name {
                $(stringify!($method) => {
                    $(let $parameter: $type = $args.take(stringify!($parameter))?;)*
                    $body
                })*
                _ => $otherwise,
            }
        }
    };
}
pub(super) use methods;
