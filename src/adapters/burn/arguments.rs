//! The closures that a check accepts, and how their types are erased.

use std::rc::Rc;

use burn::module::Module;
use burn::tensor::{Bool, Int, Tensor};

use super::module::with_supplied_parameters;
use super::supply::{Flat, Returned, Supply};
use crate::host::params::Params;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Float,
    Int,
    Bool,
}

pub type Call = Rc<dyn Fn(&mut Supply) -> Vec<Box<dyn Returned>>>;

#[derive(Clone)]
pub struct Closure {
    pub(super) call: Call,
    /// The sort and rank of each tensor that it takes.
    pub(super) arguments: Vec<(Sort, usize)>,
}

/// What a closure may take: a float, `Int` or `Bool` tensor of any rank, or the case's [`Params`],
/// which stand for no input.
pub trait Argument: Sized + 'static {
    #[doc(hidden)]
    const TENSOR: Option<(Sort, usize)>;
    #[doc(hidden)]
    fn take(supply: &mut Supply) -> Self;
}

impl<const D: usize> Argument for Tensor<D> {
    const TENSOR: Option<(Sort, usize)> = Some((Sort::Float, D));

    fn take(supply: &mut Supply) -> Self {
        let at = supply.next_argument();
        supply.float(at)
    }
}

macro_rules! constant_argument {
    ($($kind:ident),*) => {$(
        impl<const D: usize> Argument for Tensor<D, $kind> {
            const TENSOR: Option<(Sort, usize)> = Some((Sort::$kind, D));

            fn take(supply: &mut Supply) -> Self {
                let at = supply.next_argument();
                let Flat::$kind(flat) = supply.flat(at) else { panic!("the closures of one check disagree on an argument's kind") };
                supply.arranged(at, flat)
            }
        }
    )*};
}

constant_argument!(Int, Bool);

impl Argument for Params {
    const TENSOR: Option<(Sort, usize)> = None;

    fn take(supply: &mut Supply) -> Self {
        supply.params().clone()
    }
}

/// What a closure may return: a float tensor, or a tuple, array or `Vec` of them. In reports the first
/// is `y`, and the others `y1`, `y2` and so on.
pub trait Outputs {
    #[doc(hidden)]
    fn append_to(self, list: &mut Vec<Box<dyn Returned>>);
}

impl<const D: usize> Outputs for Tensor<D> {
    fn append_to(self, list: &mut Vec<Box<dyn Returned>>) {
        list.push(Box::new(self));
    }
}

impl<O: Outputs> Outputs for Vec<O> {
    fn append_to(self, list: &mut Vec<Box<dyn Returned>>) {
        self.into_iter().for_each(|output| output.append_to(list));
    }
}

impl<O: Outputs, const N: usize> Outputs for [O; N] {
    fn append_to(self, list: &mut Vec<Box<dyn Returned>>) {
        Vec::from(self).append_to(list);
    }
}

macro_rules! tuple_outputs {
    ($(($($type:ident $field:tt),+))*) => {$(
        impl<$($type: Outputs),+> Outputs for ($($type,)+) {
            fn append_to(self, list: &mut Vec<Box<dyn Returned>>) {
                $(self.$field.append_to(list);)+
            }
        }
    )*};
}

tuple_outputs!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

fn listed(outputs: impl Outputs) -> Vec<Box<dyn Returned>> {
    let mut list = Vec::new();
    outputs.append_to(&mut list);
    list
}

/// A closure from [`Argument`]s to [`Outputs`]. Its arguments need their types written out.
pub trait Op<Args> {
    #[doc(hidden)]
    fn erase(self) -> Closure;
}

/// An [`Op`] that takes a reference to a module first.
pub trait ModuleOp<M, Args> {
    #[doc(hidden)]
    fn erase(self, module: M) -> Closure;
}

macro_rules! ops {
    ($(($($type:ident),*))*) => {$(
        impl<F: Fn($($type),*) -> O + 'static, O: Outputs, $($type: Argument),*> Op<($($type,)*)> for F {
            fn erase(self) -> Closure {
                let arguments: &[Option<(Sort, usize)>] = &[$($type::TENSOR),*];
                let call = move |_supply: &mut Supply| listed(self($($type::take(_supply)),*));
                Closure { call: Rc::new(call), arguments: arguments.iter().flatten().copied().collect() }
            }
        }

        impl<M: Module + 'static, F: Fn(&M, $($type),*) -> O + 'static, O: Outputs, $($type: Argument),*> ModuleOp<M, ($($type,)*)> for F {
            fn erase(self, module: M) -> Closure {
                let arguments: &[Option<(Sort, usize)>] = &[$($type::TENSOR),*];
                let call = move |supply: &mut Supply| listed(self(&with_supplied_parameters(&module, supply), $($type::take(supply)),*));
                Closure { call: Rc::new(call), arguments: arguments.iter().flatten().copied().collect() }
            }
        }
    )*};
}

ops!(()(A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E)(A, B, C, D, E, G)(A, B, C, D, E, G, H)(A, B, C, D, E, G, H, I)(
    A, B, C, D, E, G, H, I, J
));
