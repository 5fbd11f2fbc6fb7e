//! Expressions that combine as they do in WGSL, so that a rewrite reads as formulas.

use naga::{BinaryOperator as Op, Expression as E, MathFunction, Scalar, ScalarKind, Statement, TypeInner, VectorSize};

use super::{Builder, Expr};

#[derive(Clone, Copy)]
pub(crate) struct Value<'b> {
    pub builder: &'b Builder,
    pub handle: Expr,
}

/// A value, or a number that becomes one.
pub(crate) trait Operand<'b> {
    fn on(self, builder: &'b Builder) -> Value<'b>;
}

impl<'b> Operand<'b> for Value<'b> {
    fn on(self, _: &'b Builder) -> Self {
        self
    }
}

impl<'b> Operand<'b> for u32 {
    fn on(self, builder: &'b Builder) -> Value<'b> {
        builder.word(self)
    }
}

impl<'b> Operand<'b> for f32 {
    fn on(self, builder: &'b Builder) -> Value<'b> {
        builder.add(E::Literal(naga::Literal::F32(self)))
    }
}

impl<'b> Value<'b> {
    pub fn ty(self) -> TypeInner {
        self.builder.type_of(self.handle)
    }

    /// `None` unless it is a vector.
    pub fn size(self) -> Option<VectorSize> {
        if let TypeInner::Vector { size, .. } = self.ty() { Some(size) } else { None }
    }

    /// A scalar, repeated to the size of `other` if that is a vector.
    pub fn sized_as(self, other: Self) -> Self {
        match (self.ty(), other.size()) {
            (TypeInner::Scalar(_), Some(size)) => self.builder.add(E::Splat { size, value: self.handle }),
            _ => self,
        }
    }

    pub fn binary(self, op: Op, other: impl Operand<'b>) -> Self {
        let other = other.on(self.builder);
        self.builder.add(E::Binary { op, left: self.sized_as(other).handle, right: other.sized_as(self).handle })
    }

    pub fn math(self, fun: MathFunction, others: &[Self]) -> Self {
        let [arg1, arg2, arg3] = [0, 1, 2].map(|at| others.get(at).map(|other| other.handle));
        self.builder.add(E::Math { fun, arg: self.handle, arg1, arg2, arg3 })
    }

    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.math(MathFunction::Min, &[other.on(self.builder).sized_as(self)])
    }

    pub fn equals(self, other: impl Operand<'b>) -> Self {
        self.binary(Op::Equal, other)
    }

    pub fn below(self, other: impl Operand<'b>) -> Self {
        self.binary(Op::Less, other)
    }

    pub fn above(self, other: impl Operand<'b>) -> Self {
        self.binary(Op::Greater, other)
    }

    /// `accept` where this condition holds, and `reject` elsewhere.
    pub fn pick(self, accept: impl Operand<'b>, reject: impl Operand<'b>) -> Self {
        let (accept, reject) = (accept.on(self.builder).sized_as(self), reject.on(self.builder).sized_as(self));
        let (accept, reject) = (accept.sized_as(reject).handle, reject.sized_as(accept).handle);
        self.builder.add(E::Select { condition: self.handle, accept, reject })
    }

    pub fn convert(self, to: Scalar) -> Self {
        if self.ty().scalar() == Some(to) {
            return self;
        }
        self.builder.add(E::As { expr: self.handle, kind: to.kind, convert: Some(to.width) })
    }

    /// The same bits, as another kind of the same width.
    pub fn bitcast(self, kind: ScalarKind) -> Self {
        self.builder.add(E::As { expr: self.handle, kind, convert: None })
    }

    pub fn member(self, index: u32) -> Self {
        self.builder.add(E::AccessIndex { base: self.handle, index })
    }

    pub fn element(self, index: Self) -> Self {
        self.builder.add(E::Access { base: self.handle, index: index.handle })
    }

    pub fn load(self) -> Self {
        self.builder.add(E::Load { pointer: self.handle })
    }

    pub fn store(self, value: Self) {
        self.builder.push(Statement::Store { pointer: self.handle, value: value.handle });
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'b, T: Operand<'b>> std::ops::$trait<T> for Value<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Op::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Modulo);
operators!(BitAnd bitand And, BitOr bitor InclusiveOr, Shl shl ShiftLeft, Shr shr ShiftRight);

impl std::ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.builder.add(E::Unary { op: naga::UnaryOperator::Negate, expr: self.handle })
    }
}
