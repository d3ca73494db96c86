//! Rust's arithmetic operators. On tensors they give a `Result`. On expressions they give an expression, and an
//! error surfaces at the next call that returns a `Result`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::elementwise::checked;
use super::{Arg, Elementwise};
use crate::op::{Binary, Unary};
use crate::{Expr, Result, Tensor};

macro_rules! operator {
    ($name:ident $method:ident: $kind:ty => $output:ty) => {
        operator!(@tensor $name $method: $kind, $kind => $output);
        operator!(@tensor $name $method: &$kind, $kind => $output);
        operator!(@number $name $method: f64, $kind => $output);
        operator!(@number $name $method: f64, &$kind => $output);
        operator!(@number $name $method: i32, $kind => $output);
        operator!(@number $name $method: i32, &$kind => $output);
    };
    (@tensor $name:ident $method:ident: $left:ty, $kind:ty => $output:ty) => {
        impl<A: Arg<$kind>> $name<A> for $left {
            type Output = $output;

            #[inline]
            fn $method(self, other: A) -> $output {
                other.argument().and_then(|other| checked::<$kind>(Binary::$name, &self, other, false)).into()
            }
        }
    };
    (@number $name:ident $method:ident: $number:ty, $right:ty => $output:ty) => {
        impl $name<$right> for $number {
            type Output = $output;

            fn $method(self, other: $right) -> $output {
                other.reversed(Binary::$name, self).into()
            }
        }
    };
}

macro_rules! operators {
    ($($kind:ty => $output:ty),*) => {$(
        impl $kind {
            fn reversed(&self, op: Binary, number: impl Arg<Self>) -> Result<Self> {
                checked(op, self, number.argument()?, true)
            }
        }

        operator!(Add add: $kind => $output);
        operator!(Sub sub: $kind => $output);
        operator!(Mul mul: $kind => $output);
        operator!(Div div: $kind => $output);

        impl Neg for &$kind {
            type Output = $output;

            fn neg(self) -> $output {
                self.unary(Unary::Neg).into()
            }
        }

        impl Neg for $kind {
            type Output = $output;

            fn neg(self) -> $output {
                -&self
            }
        }
    )*};
}
operators!(Tensor => Result<Tensor>, Expr => Expr);
