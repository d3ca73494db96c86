//! Rust's arithmetic operators on variables. As on tensors, they give a `Result`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use tensor_core::Result;
use tensor_core::op::Unary;
use tensor_core::ops::{Arg, Elementwise};

use super::Var;

macro_rules! operator {
    ($name:ident $method:ident $reversed:ident for $var:ty) => {
        impl<A: Arg<Var>> $name<A> for $var {
            type Output = Result<Var>;

            fn $method(self, other: A) -> Result<Var> {
                <Var as Elementwise>::$method(&self, other)
            }
        }
        operator!($name $method $reversed for $var, after f64 i32);
    };
    ($name:ident $method:ident $reversed:ident for $var:ty, after $($number:ty)*) => {$(
        impl $name<$var> for $number {
            type Output = Result<Var>;

            fn $method(self, other: $var) -> Result<Var> {
                <Var as Elementwise>::$reversed(&other, self)
            }
        }
    )*};
}

macro_rules! operators {
    ($($var:ty),*) => {$(
        operator!(Add add add for $var);
        operator!(Sub sub rsub for $var);
        operator!(Mul mul mul for $var);
        operator!(Div div rdiv for $var);

        impl Neg for $var {
            type Output = Result<Var>;

            fn neg(self) -> Result<Var> {
                self.unary(Unary::Neg)
            }
        }
    )*};
}
operators!(Var, &Var);
