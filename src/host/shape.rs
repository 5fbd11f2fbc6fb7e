//! Row-major index arithmetic.

pub(crate) fn element_count(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// How far apart two neighbours along `axis` are.
pub(crate) fn stride(shape: &[usize], axis: usize) -> usize {
    element_count(&shape[axis + 1..])
}

pub(crate) fn coordinates(shape: &[usize], index: usize) -> Vec<usize> {
    (0..shape.len()).map(|axis| index / stride(shape, axis) % shape[axis]).collect()
}

/// An element as users write it, such as `dx[3, 17]`.
pub(crate) fn element_name(name: &str, shape: &[usize], index: usize) -> String {
    format!("{name}{:?}", coordinates(shape, index))
}
